// Power analysis: the gain that a number of rows can show, before any is answered.

import { sumBy } from "es-toolkit";
import { detectable } from "./interval.js";

/** The share of rows on which two models are taken to disagree, which is the variance of a row's paired difference. */
export const ASSUMED_DISAGREEMENT = 0.3;

/** The effective sample size: how many rows in equal classes would give the same variance. */
function effectiveRowsOf(classCounts: number[]): number {
  const present = classCounts.filter(Boolean);
  return present.length > 1 ? present.length ** 2 / sumBy(present, (rows) => 1 / rows) : 0;
}

/**
 * The smallest balanced gain that these periods, pooled, would show four times in five. A period is given as its
 * class counts. Null with one label only.
 */
export function smallestGain(periods: number[][], tests = 1): number | null {
  const effectiveRows = sumBy(periods, effectiveRowsOf);
  return effectiveRows > 0 ? detectable({ variance: ASSUMED_DISAGREEMENT / effectiveRows, df: Infinity }, tests) : null;
}
