// Measures what converting a checkpoint did to what was learned.

import { mean } from "es-toolkit";
import type { Conversion } from "../core/learner.js";
import type { TokenRow } from "../core/rows.js";
import type { Dtype, Engine, ScoredRow } from "../engines/contract.js";
import { withStepDown } from "../engines/step-down.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { percent } from "../support/words.js";

const SAMPLE_TOKENS = 256;
/** Drift is worth a warning from this share of the update, once it is clear of float32's own noise. */
const NOTABLE_SHARE = 0.1;
const NOISE = 1e-4;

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
  const scores = await withStepDown(engine, job, () => engine.score(sample, { signal: job.signal }));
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

export function roundingWarning(
  label: string,
  conversion: Conversion,
  dtype: Dtype,
  precision: string,
): string | undefined {
  const { meanDrift, meanUpdate, updateKept } = conversion;
  const scoresMoved = meanDrift > NOISE && meanDrift > NOTABLE_SHARE * meanUpdate;
  if (!scoresMoved && (updateKept ?? 1) >= 1 - NOTABLE_SHARE) return undefined;
  const remedies = [
    ...(dtype === "float32" ? [] : ["checkpoints.dtype: float32"]),
    ...(precision === "float32" ? [] : ["engine.precision: float32"]),
  ];
  const kept = updateKept === null ? "" : `, and ${percent(updateKept)} of the change in weights survived`;
  return (
    `${label}: rounding took a real part of the update. Training moved sample rows' log-probabilities by ` +
    `${meanUpdate.toPrecision(2)} on average, saving in ${dtype} by ${meanDrift.toPrecision(2)}${kept}. ` +
    (remedies.length > 0 ? `To avoid it, set ${remedies.join(" and ")}.` : "Raise the learning rate.")
  );
}
