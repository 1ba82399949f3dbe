// Writes a state as a merged checkpoint or for ONNX Runtime, and checks that the export computes what its source does.

import { range } from "es-toolkit";
import { TextTokenizer } from "../../core/chat/tokenizer.js";
import { generate } from "../../core/generate/generate.js";
import { checkIsLlamaShaped, readModelConfig } from "../../engines/checkpoint/model-config.js";
import { type Dtype, type InferenceEngine, trainable } from "../../engines/contract.js";
import { findOptional } from "../../engines/in-process/common.js";
import { type EngineOptions, openInferenceEngine, withModel } from "../../engines/open.js";
import { engineSettings } from "../../engines/settings.js";
import { NATIVE } from "../../engines/tfjs/library.js";
import { completeHandOver, withRoomBeside } from "../../store/exports.js";
import { GainchainError, InputError } from "../../support/errors.js";
import { type Job, meter } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { percent } from "../../support/words.js";
import type { Source } from "./source.js";

/** In a log-probability. Rounding in float32 gives a hundredth of this, and a wrong graph a hundred times it. */
const TOLERANCE = 5e-3;
const CHECKED_TOKENS = 320;
const DECODED_TOKENS = 8;
/** The share of the change in the weights that should survive rounding. */
const MIN_UPDATE_KEPT = 0.9;

/** The largest difference in a log-probability between the source and the export, over this many tokens. */
export interface ExportCheck {
  difference: number;
  tokens: number;
}

/** Long enough for fast weights to change and then be used. */
async function textToCheck(folder: string): Promise<Int32Array> {
  const { ttt, context } = await readModelConfig(folder);
  const length = Math.min(context, Math.max(CHECKED_TOKENS, (ttt?.chunk ?? 0) + 4 * DECODED_TOKENS));
  const sentences = range(length).map(
    (index) => `In quarter ${index}, sales ${index % 3 ? "rose" : "fell"} by ${(index * 7) % 23} percent.`,
  );
  return Int32Array.from((await (await TextTokenizer.open(folder)).encodeOnce(sentences.join(" "))).slice(0, length));
}

async function logprobsOf(
  engine: InferenceEngine,
  tokens: Int32Array,
  side: "source" | "export",
  job: Job,
  fastWeights = true,
): Promise<number[]> {
  const report = meter(job, `Checking the ${side}`, "tokens", 2 * tokens.length);
  const scores = await engine.score([{ tokens }], { signal: job.signal, fastWeights, onProgress: report });
  const sampled = await generate(
    { engine, job },
    [{ tokens: tokens.subarray(0, -DECODED_TOKENS), seed: 0 }],
    { maxNewTokens: 1, given: [[...tokens.subarray(-DECODED_TOKENS)]] },
    { fastWeights, onProgress: (done) => report(tokens.length + done) },
  );
  report(2 * tokens.length);
  return [...at(scores, 0), ...at(sampled, 0).given];
}

function largestDifference(actual: number[], expected: number[]): number {
  return actual.reduce((max, value, index) => Math.max(max, Math.abs(value - at(expected, index))), 0);
}

/** For an export that rounds nothing. */
function requireSame(difference: number): void {
  if (difference <= TOLERANCE) return;
  throw new GainchainError(
    `The export differs from its source by ${difference.toPrecision(2)} in a log-probability, and the limit is ${TOLERANCE}. Nothing was written.`,
  );
}

/** The engine computes the source's side of the check. It is torch by default, or for onnx tfjs if only that is set up. */
export interface MergeOptions extends EngineOptions {
  /** Of a merged checkpoint. By default the source's. */
  dtype?: Dtype | undefined;
  /** False leaves the TTT modules out of a merged checkpoint, for tools that refuse tensors that they don't know. */
  fastWeights?: boolean | undefined;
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
    const expected = await logprobsOf(loaded, tokens, "source", job, fastWeights);
    job.emit({ type: "info", message: `Writing a ${dtype} checkpoint` });
    const { updateKept } = await trainable(loaded).exportCheckpoint({ folder, dtype, link: false, fastWeights }, job);
    await completeHandOver(folder, source.template);
    await loaded.load(folder, job);
    const difference = largestDifference(await logprobsOf(loaded, tokens, "export", job), expected);
    if (isExact || !Number.isFinite(difference)) requireSame(difference);
    if (updateKept !== null && updateKept < MIN_UPDATE_KEPT) {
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

async function exportOnnx(exact: Source, folder: string, options: MergeOptions, job: Job): Promise<ExportCheck> {
  const [{ writeOnnx }, { locatePython }] = await Promise.all([
    import("../../engines/onnx/write.js"),
    import("../../engines/torch/python.js"),
  ]);
  const needsTorch = !exact.whole && Boolean(exact.base || exact.quantization);
  const hasOnlyTfjs = !needsTorch && !(await locatePython(job)).ready && findOptional(NATIVE);
  const kind = options.engine?.kind ?? (hasOnlyTfjs ? "tfjs" : "torch");
  const source = kind === "torch" ? exact : ((await exact.whole?.()) ?? exact);
  const isWhole = !source.base && !source.quantization;
  const tokens = await textToCheck(source.folder);
  if (isWhole) await writeOnnx(source.folder, folder, job);
  const reference = { ...options, engine: { ...options.engine, kind, precision: "float32" as const } };
  const expected = await withModel(source, reference, job, async (engine) => {
    if (!isWhole) {
      await withRoomBeside(folder, async (merged) => {
        await trainable(engine).exportCheckpoint({ folder: merged, dtype: "float32", link: false }, job);
        await writeOnnx(merged, folder, job);
      });
    }
    return logprobsOf(engine, tokens, "source", job);
  });
  await completeHandOver(folder, source.template);
  const actual = await withModel(folder, {}, job, (engine) => logprobsOf(engine, tokens, "export", job));
  const difference = largestDifference(actual, expected);
  requireSame(difference);
  return { difference, tokens: tokens.length };
}

/** Opens the runtime first, so that its absence is told before the long part. */
export async function onnxExporter(folder: string, name: string, job: Job): Promise<typeof exportOnnx> {
  await checkIsLlamaShaped(folder, "an ONNX export", name);
  await (await openInferenceEngine(engineSettings.parse({ kind: "onnx" }), job)).close();
  return exportOnnx;
}
