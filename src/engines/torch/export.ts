// Has the kernel write its weights as an exact state, an adapter or a whole checkpoint, and adds the other files.

import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import type { Job } from "../../support/job.js";
import { jsonText } from "../../support/json.js";
import { BASE_FOLDER, CHANGES_FILE, changeFiles, nextChangeFile } from "../checkpoint/exact-state.js";
import {
  ADAPTER_WEIGHTS_FILE,
  BASE_FILE,
  checkpointFiles,
  completeCheckpoint,
  copyFiles,
  isAdapter,
  linkOrCopy,
} from "../checkpoint/files.js";
import { readModelConfig } from "../checkpoint/model-config.js";
import { ADAPTER_CONFIG_FILE, type AdaptedModules, peftConfigOfModules } from "../checkpoint/peft-config.js";
import { mergeReason, padIfNeeded, readChanges } from "../checkpoint/portable-adapter.js";
import { KEPT_STATE_FILES } from "../checkpoint/state-files.js";
import type {
  CallOptions,
  ExportRequest,
  ExportResult,
  OpenedCheckpoint,
  PhaseSetup,
  PinnedBase,
  WholeRequest,
  WholeWritten,
} from "../contract.js";
import { type Kernel, withKernel } from "./kernel.js";
import { ensurePython, locatePython } from "./python.js";

type WriteResult = Pick<ExportResult, "updateKept">;

/** Gives a new exact state its base and its parent's changes that still count. Returns `ExportResult`'s `linked`. */
async function inherit(
  parent: OpenedCheckpoint,
  earlier: string[],
  base: PinnedBase,
  { folder, link }: ExportRequest,
): Promise<Record<string, string>> {
  const { changes } = parent;
  // Each file's name in the new state, and in the parent.
  const inherited = Object.fromEntries(earlier.map((file) => [file, file]));
  if (changes && existsSync(join(changes, BASE_FOLDER))) {
    for (const file of await checkpointFiles(join(changes, BASE_FOLDER)))
      inherited[join(BASE_FOLDER, file)] = join(BASE_FOLDER, file);
  } else if (changes) await copyFiles(changes, folder, [BASE_FILE]);
  else if (link && !parent.base) {
    for (const file of await checkpointFiles(parent.folder)) inherited[join(BASE_FOLDER, file)] = file;
  } else await writeFile(join(folder, BASE_FILE), jsonText(base));

  const from = changes ?? parent.folder;
  if (!link) {
    await copyFiles(from, folder, Object.keys(inherited));
    return {};
  }
  for (const [file, source] of Object.entries(inherited)) {
    await mkdir(dirname(join(folder, file)), { recursive: true });
    await linkOrCopy(join(from, source), join(folder, file));
  }
  return inherited;
}

/** For a phase's adapter/, which is there for other tools. Padding can't help one that must be merged for them. */
async function makePortable(folder: string): Promise<void> {
  if (!mergeReason(await readChanges({ folder }))) await padIfNeeded(folder, folder);
}

export async function exportCheckpoint(
  kernel: Kernel,
  parent: OpenedCheckpoint,
  setup: Pick<PhaseSetup, "lora" | "ttt">,
  request: ExportRequest,
  options?: CallOptions,
): Promise<ExportResult> {
  const { folder, dtype, adapter, base, exact, fastWeights = true } = request;

  function write<Result>(method: string, into: string, more: object): Promise<WriteResult & Result> {
    return kernel.request(method, { folder: resolve(into), dtype, ...more }, options, "kill");
  }
  function writeAdapter(into: string): Promise<WriteResult & { modules: AdaptedModules }> {
    return write("export_adapter", into, { with_state: into === folder });
  }
  function describeAdapter(into: string, modules: AdaptedModules, name: string): Promise<void> {
    const config = peftConfigOfModules(modules, name, base?.revision ?? null);
    return writeFile(join(into, ADAPTER_CONFIG_FILE), jsonText(config));
  }
  async function complete(unchangedShards: string[]): Promise<void> {
    const continues = isAdapter(parent.folder);
    if (adapter && setup.lora) {
      const { modules } = await writeAdapter(adapter.folder);
      if (continues) {
        await describeAdapter(adapter.folder, modules, adapter.base);
        await makePortable(adapter.folder);
      }
    }
    const kept = { lora: continues ? null : setup.lora, ttt: fastWeights ? setup.ttt : null };
    await completeCheckpoint(parent.folder, kept, request, unchangedShards, parent.base);
  }

  if (base) {
    const { modules, updateKept } = await writeAdapter(folder);
    await describeAdapter(folder, modules, adapter?.base ?? base.source);
    await writeFile(join(folder, BASE_FILE), jsonText({ ...base, quantization: parent.quantization }));
    await completeCheckpoint(parent.folder, { ...setup, lora: null }, request, []);
    if (adapter) {
      for (const file of [ADAPTER_WEIGHTS_FILE, ADAPTER_CONFIG_FILE, BASE_FILE])
        await linkOrCopy(join(folder, file), join(adapter.folder, file));
      await makePortable(adapter.folder);
    }
    return { updateKept };
  }

  if (exact) {
    const file = nextChangeFile(parent.changes ? await changeFiles(parent.changes) : []);
    await mkdir(dirname(join(folder, file)));
    const { earlier, updateKept } = await write<{ earlier: string[] }>("export_changes", folder, { file });
    await writeFile(join(folder, CHANGES_FILE), jsonText({ files: [...earlier, file] }));
    await complete([]);
    return { updateKept, linked: await inherit(parent, earlier, exact, request) };
  }

  const whole = await write<{ unchangedShards: string[] }>("export_weights", folder, { fast_weights: fastWeights });
  await complete(whole.unchangedShards);
  return { updateKept: whole.updateKept };
}

/** Makes a whole Hugging Face checkpoint from an exact state's files. */
export async function writeWhole(
  kernel: Kernel,
  { state, base, folder }: WholeRequest,
  options?: CallOptions,
): Promise<WholeWritten> {
  const [{ ttt, dtype }, { dtype: baseDtype }] = await Promise.all([readModelConfig(state), readModelConfig(base)]);
  const paths = { state: resolve(state), base: resolve(base), folder: resolve(folder) };
  const { unchangedShards, ...result } = await kernel.request<WholeWritten & { unchangedShards: string[] }>(
    "write_whole",
    { ...paths, ttt, dtype, base_dtype: baseDtype },
    options,
    "kill",
  );
  // The base's shards are never linked: damage to the run's copy would reach the user's files.
  await completeCheckpoint(state, { lora: null, ttt }, { folder, dtype, link: false }, unchangedShards, base);
  await copyFiles(state, folder, KEPT_STATE_FILES);
  return result;
}

/** In a separate process and at a low priority, so that it holds neither the device nor the training kernel's GIL. */
export async function writeWholeAside(request: WholeRequest, job: Job, logFile?: string): Promise<WholeWritten> {
  const present = await locatePython(job);
  const python = present.ready ? present.path : await ensurePython(job, "cpu");
  return withKernel({ python, job, logFile, isBackground: true }, async (kernel) => {
    await kernel.request("configure", { device: "cpu", precision: "auto", compilation: "off" }, job, "kill");
    return writeWhole(kernel, request, job);
  });
}
