// Any state's weights as a whole Hugging Face checkpoint.

import { readModelConfig } from "../../engines/checkpoint/model-config.js";
import { type Dtype, trainable } from "../../engines/contract.js";
import { type OpenEngine, withModel } from "../../engines/open.js";
import type { EngineSettings } from "../../engines/settings.js";
import { completeHandOver } from "../../store/exports.js";
import { InputError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { percent } from "../../support/words.js";
import { type ExportCheck, largestDifference, measure, requireSame, textToCheck } from "./export-check.js";
import type { Source } from "./source.js";

/** Of the change in the weights. */
const LEAST_KEPT = 0.9;

export interface MergeOptions {
  /** Of a merged checkpoint. By default the source's. */
  dtype?: Dtype | undefined;
  /** False leaves the TTT modules out of a merged checkpoint, for tools that refuse tensors that they don't know. */
  fastWeights?: boolean | undefined;
  /** Computes the source's side of the check. By default torch, or for onnx tfjs if only that is set up. */
  engine?: Partial<EngineSettings>;
  openEngine?: OpenEngine;
}

export async function exportMerged(
  source: Source,
  folder: string,
  options: MergeOptions,
  job: Job,
): Promise<ExportCheck> {
  const { kind = "torch" } = options.engine ?? {};
  if (kind !== "torch") throw new InputError(`Merging needs the torch engine, and not ${kind}. Leave --engine out.`);
  const model = await readModelConfig(source.folder, source.folder, job);
  const { dtype = model.dtype, fastWeights = true } = options;
  const tokens = await textToCheck(source.folder);
  // Only in float32 can a fault be told from rounding.
  const isExact = dtype === "float32";
  const engine = { ...options.engine, ...(isExact && { precision: "float32" as const }) };

  return withModel(source, { ...options, engine }, job, async (loaded) => {
    const expected = await measure(loaded, tokens, "source", job, fastWeights);
    job.emit({ type: "info", message: `Writing a ${dtype} checkpoint` });
    const { updateKept } = await trainable(loaded).exportCheckpoint({ folder, dtype, link: false, fastWeights }, job);
    await completeHandOver(folder, source.template);
    await loaded.load(folder, job);
    const difference = largestDifference(await measure(loaded, tokens, "export", job), expected);
    if (isExact || !Number.isFinite(difference)) requireSame(difference);
    if (updateKept !== null && updateKept < LEAST_KEPT) {
      const message = `Only ${percent(updateKept)} of the change in weights survived rounding to ${dtype}. To keep it all, add --dtype float32.`;
      job.emit({ type: "warning", message });
    }
    if (model.ttt && fastWeights) {
      const message = "It has TTT modules, which llama.cpp's converter refuses. --fast-weights off leaves them out.";
      job.emit({ type: "info", message });
    }
    return { difference, tokens: tokens.length };
  });
}
