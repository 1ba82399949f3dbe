// The gain of a treatment over a control on matched pairs, from one period or pooled over several.

import { mean, sumBy } from "es-toolkit";
import type { Pair } from "../pairs.js";
import { formatFreeReward, hasFormatAside, hasLabels, plainReward, type Reward, type Row } from "../prediction.js";
import {
  adjustedWaldEstimate,
  confidenceInterval,
  detectable,
  type Interval,
  type IntervalOptions,
  withSeedVariance,
} from "./interval.js";
import { compareLoss, hasLoss, type LossGain } from "./loss.js";
import { rewardByRun, type Stratum, samplesOf, stratify } from "./strata.js";

export interface Comparison {
  reward: number;
  controlReward: number;
  gain: number;
  interval: Interval;
  /** The gain as a share of the most that there was to gain. Null if the control is perfect, or no most is known. */
  normalised: number | null;
  /** The smallest true gain that these rows would show four times in five. */
  detectable: number;
  /** The range of the rewards, where they don't lie from 0 to 1. */
  span?: number;
  /** Where this is set, the two rewards are losses a token, and the gain is how far the chain lowers the loss. */
  unit?: "nats";
}

export interface Accuracies extends Comparison {
  /** The comparison in balanced accuracy within each period; null where no period has two labels. */
  balanced: Comparison | null;
}

export interface Measures extends Accuracies {
  /** The comparisons with an unparsed answer taken to be the likelier label, and an open answer right in any form. */
  formatFree: Accuracies;
  /** Whether any of the rows' answers are labels. If none is, nothing is balanced. */
  labelled: boolean;
  /** Set where any are open answers that were also judged with their format aside. */
  formatAside?: true;
  /** Set where all the rows are scored by loss. Their rewards are then exp(−loss). */
  loss?: LossGain;
}

function rangeOf(strata: Stratum[], rewardOf: Reward): Interval {
  let least = Infinity;
  let most = -Infinity;
  function widen(row: Row): void {
    const reward = rewardOf(row);
    if (reward < least) least = reward;
    if (reward > most) most = reward;
  }
  for (const { pairs } of strata) {
    for (const { treatment, control } of pairs) {
      treatment.forEach(widen);
      control.forEach(widen);
    }
  }
  return [least, most];
}

export function compare(strata: Stratum[], rewardOf: Reward, options: IntervalOptions): Comparison {
  const treatment = rewardByRun(strata, "treatment", rewardOf);
  const control = rewardByRun(strata, "control", rewardOf);
  const [least, most] = rangeOf(strata, rewardOf);
  const isShare = least >= 0 && most <= 1 + 1e-9;
  // An environment's rewards may have any size. Differences are then scaled by their range.
  const span = isShare ? 1 : Math.max(1, most - least);
  const meanOf = (rows: Row[]): number => sumBy(rows, rewardOf) / rows.length;
  const pairedDifference = (pair: Pair): number => (meanOf(pair.treatment) - meanOf(pair.control)) / span;
  const { centre, variance, df } = adjustedWaldEstimate(samplesOf(strata, pairedDifference, options));
  const overRows = { centre: centre * span, variance: variance * span ** 2, df };
  const estimate = withSeedVariance(withSeedVariance(overRows, treatment), control);
  const reward = mean(treatment);
  const controlReward = mean(control);
  return {
    reward,
    controlReward,
    gain: reward - controlReward,
    interval: confidenceInterval(estimate, options.tests, span),
    normalised: isShare && controlReward < 1 - 1e-9 ? (reward - controlReward) / (1 - controlReward) : null,
    detectable: detectable(estimate, options.tests, span),
    ...(!isShare && { span }),
  };
}

/** Whether setting the format aside would change nothing. */
function isAllParsed(pairs: readonly Pair[]): boolean {
  const isParsed = ({ parsed, reward, formatFree = reward }: Row): boolean => parsed === 1 && formatFree === reward;
  return pairs.every(({ treatment, control }) => treatment.every(isParsed) && control.every(isParsed));
}

/** `pairs` must not be empty. */
export function measuresOf(pairs: readonly Pair[], options: IntervalOptions): Measures {
  const labelled = pairs.some(({ row }) => hasLabels(row));
  const plain = stratify(pairs, false, options);
  const balanced = labelled ? stratify(pairs, true, options) : [];
  const accuracies = (rewardOf: Reward): Accuracies => ({
    ...compare(plain, rewardOf, options),
    balanced: balanced.length > 0 ? compare(balanced, rewardOf, options) : null,
  });
  const asAnswered = accuracies(plainReward);
  return {
    ...asAnswered,
    formatFree: isAllParsed(pairs) ? asAnswered : accuracies(formatFreeReward),
    labelled,
    ...(pairs.some(({ row }) => hasFormatAside(row)) && { formatAside: true }),
    ...(hasLoss(pairs) && { loss: compareLoss(pairs, options) }),
  };
}

function inNats({ value, controlValue, ...loss }: LossGain): Comparison {
  return { reward: value, controlReward: controlValue, ...loss, normalised: loss.gain / controlValue, unit: "nats" };
}

export function lossGainOf({ loss }: Measures): Comparison | null {
  return loss ? inNats(loss) : null;
}

/** The measure that a verdict rests on: the loss, or else the reward that neither format nor label prior can raise. */
export function skillOf(measures: Measures): Comparison | null {
  const { balanced, ...plain } = measures.formatFree;
  return lossGainOf(measures) ?? (measures.labelled ? balanced : plain);
}

/** Equals `skillOf(measuresOf(…))`, without computing the other measures. */
export function compareSkill(pairs: readonly Pair[], options: IntervalOptions): Comparison | null {
  return hasLoss(pairs) ? inNats(compareLoss(pairs, options)) : compareRewardSkill(pairs, options);
}

/** The same, but in reward even where the rows have a loss. */
export function compareRewardSkill(pairs: readonly Pair[], options: IntervalOptions): Comparison | null {
  const strata = stratify(pairs, true, options);
  return strata.length > 0 ? compare(strata, formatFreeReward, options) : null;
}
