// Rewrites an adapter with one rank and one scale for all modules.
//
// llama.cpp reads no rank_pattern, alpha_pattern or use_rslora, and older versions of vLLM read no patterns. Both would
// scale some modules wrongly, and say nothing.

import { rename } from "node:fs/promises";
import { join } from "node:path";
import { group } from "d3-array";
import { maxBy, sumBy } from "es-toolkit";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { ASIDE_SUFFIX, writeDurably } from "../../support/files/durable.js";
import { readJson } from "../../support/files/text-files.js";
import { jsonText } from "../../support/json.js";
import { at } from "../../support/lists.js";
import type { OpenedCheckpoint } from "../contract.js";
import {
  openSafetensors,
  readMetadata,
  type StoredTensor,
  type TensorToWrite,
  writeSafetensors,
} from "../in-process/safetensors.js";
import { adapterStart } from "../tfjs/starting-values.js";
import { changeFiles } from "./exact-state.js";
import { isAdapter } from "./files.js";
import { parseConfig } from "./model-config.js";
import { ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE, loraScaling, scaleOf } from "./peft-config.js";

const PEFT_PREFIX = "base_model.model.";
/** PEFT's names have its prefix and end in ".weight". Those in an exact state's files have neither. */
const FACTOR = /^(?:base_model\.model\.)?(.+)\.lora_([AB])(?:\.weight)?$/;

/** Adds scale · up · down to a module's weight. */
interface Term {
  module: string;
  down: StoredTensor;
  up: StoredTensor;
  scale: number;
}

/** All that a state adds to its base. */
export interface Changes {
  terms: Term[];
  /** Tensors that replace the base's, or that it lacks. Of the tools that take adapters, only PEFT loads them. */
  whole: StoredTensor[];
}

const rankOf = ({ down }: Pick<Term, "down">): number => at(down.shape, 0);

async function changesIn(path: string, scaleFor: (module: string, rank: number) => number): Promise<Changes> {
  const changes: Changes = { terms: [], whole: [] };
  const tensors = await openSafetensors(path);
  for (const [name, tensor] of tensors) {
    const [, module, half] = name.match(FACTOR) ?? [];
    if (!module) changes.whole.push(tensor);
    if (!module || half === "B") continue;
    const rank = rankOf({ down: tensor });
    const up = tensors.get(name.replace(".lora_A", ".lora_B"));
    if (up?.shape[1] !== rank) throw new InputError(`${path} has no lora_B of rank ${rank} for ${module}.`);
    changes.terms.push({ module, down: tensor, up, scale: scaleFor(module, rank) });
  }
  return changes;
}

async function readConfig(folder: string): Promise<z.output<typeof loraScaling>> {
  return parseConfig(loraScaling, await readJson(join(folder, ADAPTER_CONFIG_FILE)), folder, ADAPTER_CONFIG_FILE);
}

/** Of an adapter, an exact state, or an adapter on an exact state. */
export async function readChanges({ folder, changes }: OpenedCheckpoint): Promise<Changes> {
  const parts: Changes[] = [];
  for (const path of changes ? (await changeFiles(changes)).map((file) => join(changes, file)) : []) {
    const scales = z.record(z.string(), z.number()).parse(JSON.parse(String((await readMetadata(path)).scales)));
    parts.push(await changesIn(path, (module) => Number(scales[module])));
  }
  if (isAdapter(folder)) {
    const config = await readConfig(folder);
    parts.push(await changesIn(join(folder, ADAPTER_WEIGHTS_FILE), (module, rank) => scaleOf(config, module, rank)));
  }
  return { terms: parts.flatMap(({ terms }) => terms), whole: parts.flatMap(({ whole }) => whole) };
}

/** One module's terms as a single pair of factors, of this rank and for this scale, with the same product. */
function factorsOf(module: string, terms: Term[], rank: number, scale: number): TensorToWrite[] {
  const inputs = at(at(terms, 0).down.shape, 1);
  const outputs = at(at(terms, 0).up.shape, 0);

  async function down(): Promise<Float32Array> {
    // The added rows meet zeros in B. They are random, since rows of zeros could never be trained further.
    const values = adapterStart(0, module, rank, inputs);
    let row = 0;
    for (const term of terms) {
      values.set(await term.down.read(), row * inputs);
      row += rankOf(term);
    }
    return values;
  }

  async function up(): Promise<Float32Array> {
    const values = new Float32Array(outputs * rank);
    let column = 0;
    for (const term of terms) {
      const width = rankOf(term);
      const scaled = (await term.up.read()).map((value) => value * (term.scale / scale));
      for (let row = 0; row < outputs; row++)
        values.set(scaled.subarray(row * width, (row + 1) * width), row * rank + column);
      column += width;
    }
    return values;
  }

  return [
    { name: `${PEFT_PREFIX}${module}.lora_A.weight`, shape: [rank, inputs], values: down },
    { name: `${PEFT_PREFIX}${module}.lora_B.weight`, shape: [outputs, rank], values: up },
  ];
}

/**
 * Writes an adapter's two files, and returns its rank. `config` has its other settings. Each file is renamed into
 * place, since the one that it replaces may be its source, or a hard link.
 */
export async function writePortable({ terms, whole }: Changes, config: object, folder: string): Promise<number> {
  const byModule = [...group(terms, ({ module }) => module)];
  const rank = Math.max(...byModule.map(([, parts]) => sumBy(parts, rankOf)));
  const scale = maxBy(terms, rankOf)?.scale ?? 1;
  const path = join(folder, ADAPTER_WEIGHTS_FILE);
  const tensors = [
    ...byModule.flatMap(([module, parts]) => factorsOf(module, parts, rank, scale)),
    ...whole.map(({ name, shape, read }) => ({ name, shape, values: read })),
  ];
  await writeSafetensors(path + ASIDE_SUFFIX, tensors, "float32");
  await rename(path + ASIDE_SUFFIX, path);
  const scaling = { r: rank, lora_alpha: scale * rank, rank_pattern: {}, alpha_pattern: {}, use_rslora: false };
  await writeDurably(join(folder, ADAPTER_CONFIG_FILE), jsonText({ ...config, ...scaling }));
  return rank;
}

/** Writes the adapter in `from` to `to` if other tools would scale it wrongly, and returns whether it did. */
export async function padIfNeeded(from: string, to: string): Promise<boolean> {
  const config = await readConfig(from);
  const patterns = Object.keys({ ...config.rank_pattern, ...config.alpha_pattern });
  if (patterns.length === 0 && !config.use_rslora) return false;
  await writePortable(await readChanges({ folder: from }), config, to);
  return true;
}

export const FOUR_BIT_BASE =
  "It was trained on a base in bitsandbytes' 4 bits, so it must be merged to give the same answers in llama.cpp, " +
  "or on any other copy of the base.";

/** Why llama.cpp and vLLM can't take these changes as an adapter, if they can't. */
export function mergeReason({ whole }: Changes): string | undefined {
  const name = whole[0]?.name.replace(PEFT_PREFIX, "").replace(".base_layer", "");
  if (!name) return undefined;
  return `It has whole tensors, such as ${name}, so it must be merged for llama.cpp, Ollama and vLLM, which drop or refuse those.`;
}
