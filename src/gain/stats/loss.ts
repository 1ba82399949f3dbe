// Loss as a measure: nats a token, paired by row. Each row counts the same, whatever its length.

import { mean, meanBy } from "es-toolkit";
import type { Pair } from "../pairs.js";
import type { Reward } from "../prediction.js";
import {
  confidenceInterval,
  detectable,
  type Interval,
  type IntervalOptions,
  studentEstimate,
  withSeedVariance,
} from "./interval.js";
import { rewardByRun, samplesOf, stratify } from "./strata.js";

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

export const negatedLoss: Reward = (prediction) => -lossOf(prediction);

export function hasLoss(pairs: readonly Pair[]): boolean {
  return pairs.length > 0 && pairs.every(({ row }) => row.loss !== undefined);
}

/** With the paired t interval. */
export function compareLoss(pairs: readonly Pair[], options: IntervalOptions): LossGain {
  const strata = stratify(pairs, false, options);
  const treatment = rewardByRun(strata, "treatment", lossOf);
  const control = rewardByRun(strata, "control", lossOf);
  const pairedDifference = (pair: Pair): number => meanBy(pair.control, lossOf) - meanBy(pair.treatment, lossOf);
  const samples = samplesOf(strata, pairedDifference, options);
  const estimate = withSeedVariance(withSeedVariance(studentEstimate(samples), treatment), control);
  const value = mean(treatment);
  const controlValue = mean(control);
  // One row has no spread to go by, and then the interval is as wide as the losses themselves.
  const bound = estimate.variance === Infinity ? Math.max(value, controlValue) : Infinity;
  return {
    value,
    controlValue,
    gain: controlValue - value,
    interval: confidenceInterval(estimate, options.tests, bound),
    detectable: detectable(estimate, options.tests, bound),
  };
}
