// Checks that an export computes what its source does.

import { range } from "es-toolkit";
import { TextTokenizer } from "../../core/chat/tokenizer.js";
import { generate } from "../../core/generate/generate.js";
import { readModelConfig } from "../../engines/checkpoint/model-config.js";
import type { InferenceEngine } from "../../engines/contract.js";
import { GainchainError } from "../../support/errors.js";
import { type Job, meter } from "../../support/job.js";
import { at } from "../../support/lists.js";

/** In a log-probability. Rounding in float32 gives a hundredth of this, and a wrong graph a hundred times it. */
const TOLERANCE = 5e-3;
const CHECKED_TOKENS = 320;
const DECODED_TOKENS = 8;

/** The largest difference in a log-probability between the source and the export, over this many tokens. */
export interface ExportCheck {
  difference: number;
  tokens: number;
}

/** Long enough for fast weights to change and then be used. */
export async function textToCheck(folder: string): Promise<Int32Array> {
  const { ttt, context } = await readModelConfig(folder);
  const length = Math.min(context, Math.max(CHECKED_TOKENS, (ttt?.chunk ?? 0) + 4 * DECODED_TOKENS));
  const sentences = range(length).map(
    (index) => `In quarter ${index}, sales ${index % 3 ? "rose" : "fell"} by ${(index * 7) % 23} percent.`,
  );
  return Int32Array.from((await (await TextTokenizer.open(folder)).encodeOnce(sentences.join(" "))).slice(0, length));
}

export async function logprobsOf(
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

/** Throws unless the two agree, where `isExact` says that nothing was rounded. Only then can a fault be told from rounding. */
export function compare(actual: number[], expected: number[], tokens: Int32Array, isExact: boolean): ExportCheck {
  const difference = actual.reduce((max, value, index) => Math.max(max, Math.abs(value - at(expected, index))), 0);
  if (isExact ? difference <= TOLERANCE : Number.isFinite(difference)) return { difference, tokens: tokens.length };
  throw new GainchainError(
    `The export differs from its source by ${difference.toPrecision(2)} in a log-probability, and the limit is ${TOLERANCE}. Nothing was written.`,
  );
}
