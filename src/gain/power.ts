// What a number of rows can show, before any is answered.
import { sum } from "es-toolkit";
import { detectable } from "./interval.js";

/** The share of rows on which two models are taken to disagree, which is the variance of a row's paired difference. */
export const ASSUMED_DISAGREEMENT = 0.3;

/** The smallest balanced gain that these periods, pooled, would show four times in five. Null with one label only. */
export function smallestGain(periods: { rows: number; upShare: number }[], tests = 1): number | null {
  const effectiveRows = sum(periods.map(({ rows, upShare }) => 4 * rows * upShare * (1 - upShare)));
  return effectiveRows > 0
    ? detectable({ variance: ASSUMED_DISAGREEMENT / effectiveRows, freedom: Infinity }, tests)
    : null;
}
