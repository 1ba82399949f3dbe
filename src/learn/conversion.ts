// Measures what handing over did to what was learned.

import { mean } from "es-toolkit";
import type { Conversion } from "../core/learner.js";
import type { TokenRow } from "../core/rows.js";
import type { Engine, ScoredRow } from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";

const SAMPLE_TOKENS = 256;

/** Whole training rows, so that long ones reach the fast weights, and never held-out ones. */
export function sampleRows(rows: TokenRow[]): ScoredRow[] {
  const sample: ScoredRow[] = [];
  let total = 0;
  for (const { tokens } of rows) {
    if (total >= SAMPLE_TOKENS) break;
    sample.push({ tokens });
    total += tokens.length;
  }
  return sample;
}

export async function scoreSample(engine: Engine, sample: ScoredRow[], job: Job): Promise<number[]> {
  const scores = await withOomRetry(engine, job, () => engine.score(sample, { signal: job.signal }));
  return scores.flatMap((row) => [...row]);
}

export function conversionOf(
  { before, trained, reloaded }: Record<"before" | "trained" | "reloaded", number[]>,
  updateKept: number | null,
): Conversion {
  const fromTrained = (scores: number[]): number[] =>
    scores.map((score, index) => Math.abs(score - at(trained, index)));
  const drifts = fromTrained(reloaded);
  return {
    probeTokens: trained.length,
    meanUpdate: mean(fromTrained(before)),
    meanDrift: mean(drifts),
    maxDrift: drifts.reduce((largest, drift) => Math.max(largest, drift), 0),
    updateKept,
  };
}
