// Writes a trained model's weights in its parent's layout.

import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { group } from "d3-array";
import { sum } from "es-toolkit";
import { GainchainError } from "../../support/errors.js";
import { jsonText } from "../../support/json.js";
import { at } from "../../support/lists.js";
import {
  ADAPTER_WEIGHTS_FILE,
  completeCheckpoint,
  SINGLE_WEIGHTS_FILE,
  WEIGHTS_INDEX_FILE,
} from "../checkpoint/files.js";
import type { ExportRequest, PhaseSetup } from "../contract.js";
import type { Pause } from "../in-process/common.js";
import { narrowed, STORED_AS, sizeOf, widened, writeSafetensors } from "../in-process/safetensors.js";
import { tf } from "./library.js";
import type { Model } from "./model.js";
import { toWrite } from "./optimiser.js";

/** Each tensor's file: the parent's, less removed TTT modules, with new ones beside their down projection. */
function layoutOf({ stored, tensors }: Model): Map<string, string> {
  const names = [...stored.keys(), ...tensors.keys()].filter((name) =>
    name.includes(".ttt_") ? tensors.has(name) : stored.has(name),
  );
  const fileOf = (name: string): string =>
    basename((stored.get(name) ?? stored.get(name.replace(/ttt_\w+/, "down_proj")))?.path ?? "");
  return new Map(names.sort().map((name) => [name, fileOf(name)]));
}

export async function exportCheckpoint(
  model: Model,
  setup: PhaseSetup,
  request: ExportRequest,
  pause: Pause,
): Promise<{ updateKept: number | null }> {
  const { folder, dtype, adapter: adapterFolder } = request;
  const adapterOf = (name: string) => model.adapterOf(name.replace(/\.weight$/, ""));
  const hasChanged = (name: string): boolean =>
    Boolean(model.find(name)?.wantsGradient || adapterOf(name) || !model.stored.has(name));
  const shapeOf = (name: string): number[] => (model.stored.get(name) ?? model.get(name).tensor).shape;
  const storedName = (name: string): string => model.stored.get(name)?.name ?? name;
  let intended = 0;
  let kept = 0;

  async function valuesOf(name: string): Promise<Float32Array> {
    await pause(0);
    const parent = await model.stored.get(name)?.read();
    if (parent && !hasChanged(name)) return parent;
    const { tensor } = model.get(name);
    const adapter = adapterOf(name);
    const exact = tf.tidy(() =>
      (adapter
        ? tf.add(tensor, tf.mul(tf.matMul(adapter.b.tensor, adapter.a.tensor), adapter.scale))
        : tensor
      ).dataSync<"float32">(),
    );
    const rounded = widened(narrowed(exact, dtype), STORED_AS[dtype]);
    if (!exact.every(Number.isFinite) || !rounded.every(Number.isFinite))
      throw new GainchainError(`${name} is not finite in ${dtype}.`);
    parent?.forEach((before, index) => {
      intended += (at(exact, index) - before) ** 2;
      kept += (at(exact, index) - before) * (at(rounded, index) - before);
    });
    return rounded;
  }

  const layout = layoutOf(model);
  const unchanged: string[] = [];
  for (const [file, names] of group(layout.keys(), (name) => layout.get(name) ?? "")) {
    const before = [...model.stored.values()].filter(({ path }) => basename(path) === file);
    if (
      before.length === names.length &&
      !names.some(hasChanged) &&
      before.every((tensor) => tensor.dtype === STORED_AS[dtype])
    )
      unchanged.push(file);
    else
      await writeSafetensors(
        join(folder, file),
        names.map((name) => ({ name: storedName(name), shape: shapeOf(name), values: () => valuesOf(name) })),
        dtype,
      );
  }
  if ([...layout.values()].some((file) => file !== SINGLE_WEIGHTS_FILE)) {
    const size = sum([...layout.keys()].map((name) => sizeOf(shapeOf(name)))) * (dtype === "float32" ? 4 : 2);
    const files = Object.fromEntries([...layout].map(([name, file]) => [storedName(name), file]));
    await writeFile(join(folder, WEIGHTS_INDEX_FILE), jsonText({ metadata: { total_size: size }, weight_map: files }));
  }
  if (adapterFolder && setup.lora) {
    const factors = [...model.tensors].filter(([name]) => name.includes(".lora_"));
    await writeSafetensors(
      join(adapterFolder.folder, ADAPTER_WEIGHTS_FILE),
      factors.map(([name, { tensor }]) => toWrite(`base_model.model.${name}.weight`, tensor)),
      "float32",
    );
  }
  await completeCheckpoint(model.folder, setup, request, unchanged);
  return { updateKept: intended > 0 ? kept / intended : null };
}
