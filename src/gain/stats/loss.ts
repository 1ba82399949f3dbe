// Loss as a measure: nats a token, paired by row. Each row counts the same, whatever its length.

import { mean, meanBy } from "es-toolkit";
import type { Pair } from "../pairs.js";
import type { Reward } from "../prediction.js";
import { groupsOf, rewardByRun, strataOf } from "./groups.js";
import type { IntervalOptions } from "./inference.js";
import { confidenceInterval, detectable, type Interval, studentUncertainty, withSeedVariance } from "./interval.js";

export interface LossGain {
  value: number;
  controlValue: number;
  /** The control's loss less the chain's, so that more is better. */
  gain: number;
  interval: Interval;
  /** The smallest true gain that these rows would show four times in five. */
  detectable: number;
}

const lossOf: Reward = ({ loss = 0 }) => loss;

export function hasLoss(pairs: readonly Pair[]): boolean {
  return pairs.length > 0 && pairs.every(({ row }) => row.loss !== undefined);
}

export function lossByRun(pairs: readonly Pair[], side: "ours" | "theirs", inference?: IntervalOptions): number[] {
  return rewardByRun(groupsOf(pairs, false, inference), side, lossOf);
}

/** With Student's paired interval. */
export function compareLoss(pairs: readonly Pair[], inference: IntervalOptions): LossGain {
  const [ours, theirs] = [lossByRun(pairs, "ours", inference), lossByRun(pairs, "theirs", inference)];
  const saved = (pair: Pair): number => meanBy(pair.theirs, lossOf) - meanBy(pair.ours, lossOf);
  const strata = strataOf(groupsOf(pairs, false, inference), saved, inference);
  const uncertainty = withSeedVariance(withSeedVariance(studentUncertainty(strata), ours), theirs);
  const [value, controlValue] = [mean(ours), mean(theirs)];
  // One row has no spread to go by, and then the interval is as wide as the losses themselves.
  const bound = uncertainty.variance === Infinity ? Math.max(value, controlValue) : Infinity;
  return {
    value,
    controlValue,
    gain: controlValue - value,
    interval: confidenceInterval(uncertainty, inference.tests, bound),
    detectable: detectable(uncertainty, inference.tests, bound),
  };
}
