// The gain of one side over another on matched rows, from one period or pooled over several.

import { mean, sumBy } from "es-toolkit";
import type { Pair } from "../pairs.js";
import { formatFreeReward, hasFormatAside, hasLabels, plainReward, type Reward, type Row } from "../prediction.js";
import { type Group, groupsOf, rewardByRun, strataOf } from "./groups.js";
import type { IntervalOptions } from "./inference.js";
import { confidenceInterval, detectable, type Interval, uncertaintyOf, withSeedVariance } from "./interval.js";
import { compareLoss, hasLoss, type LossGain } from "./loss.js";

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
  /** The same on balanced accuracy within each period; null where no period has two labels. */
  balanced: Comparison | null;
}

export interface Measures extends Accuracies {
  /** The same with an unparsed answer taken to be the likelier label, and an open answer right in any form. */
  formatFree: Accuracies;
  /** Whether any of the rows' answers are labels. If none is, nothing is balanced. */
  labelled: boolean;
  /** Where any are open answers that were also judged with their format aside. */
  formatAside?: true;
  /** Where all the rows are scored by loss. Their rewards are then exp(−loss). */
  loss?: LossGain;
}

function rangeOf(groups: Group[], rewardOf: Reward): Interval {
  let [least, most] = [Infinity, -Infinity];
  function widen(row: Row): void {
    const reward = rewardOf(row);
    if (reward < least) least = reward;
    if (reward > most) most = reward;
  }
  for (const { pairs } of groups) {
    for (const { ours, theirs } of pairs) {
      ours.forEach(widen);
      theirs.forEach(widen);
    }
  }
  return [least, most];
}

export function compare(groups: Group[], rewardOf: Reward, inference: IntervalOptions): Comparison {
  const [ours, theirs] = [rewardByRun(groups, "ours", rewardOf), rewardByRun(groups, "theirs", rewardOf)];
  const [least, most] = rangeOf(groups, rewardOf);
  const isShare = least >= 0 && most <= 1 + 1e-9;
  // An environment's rewards may have any size. Their range then takes the place that 1 has.
  const span = isShare ? 1 : Math.max(1, most - least);
  const meanOf = (rows: Row[]): number => sumBy(rows, rewardOf) / rows.length;
  const difference = (pair: Pair): number => (meanOf(pair.ours) - meanOf(pair.theirs)) / span;
  const { centre, variance, df } = uncertaintyOf(strataOf(groups, difference, inference));
  const uncertainty = withSeedVariance(
    withSeedVariance({ centre: centre * span, variance: variance * span ** 2, df }, ours),
    theirs,
  );
  const [reward, controlReward] = [mean(ours), mean(theirs)];
  return {
    reward,
    controlReward,
    gain: reward - controlReward,
    interval: confidenceInterval(uncertainty, inference.tests, span),
    normalised: isShare && controlReward < 1 - 1e-9 ? (reward - controlReward) / (1 - controlReward) : null,
    detectable: detectable(uncertainty, inference.tests, span),
    ...(!isShare && { span }),
  };
}

/** Setting the format aside then changes nothing. */
function isAllParsed(pairs: readonly Pair[]): boolean {
  const isParsed = ({ parsed, reward, formatFree = reward }: Row): boolean => parsed === 1 && formatFree === reward;
  return pairs.every(({ ours, theirs }) => ours.every(isParsed) && theirs.every(isParsed));
}

/** `pairs` must not be empty. */
export function measuresOf(pairs: readonly Pair[], inference: IntervalOptions): Measures {
  const labelled = pairs.some(({ row }) => hasLabels(row));
  const [plain, balanced] = [groupsOf(pairs, false, inference), labelled ? groupsOf(pairs, true, inference) : []];
  const accuracies = (rewardOf: Reward): Accuracies => ({
    ...compare(plain, rewardOf, inference),
    balanced: balanced.length > 0 ? compare(balanced, rewardOf, inference) : null,
  });
  const asGiven = accuracies(plainReward);
  return {
    ...asGiven,
    formatFree: isAllParsed(pairs) ? asGiven : accuracies(formatFreeReward),
    labelled,
    ...(pairs.some(({ row }) => hasFormatAside(row)) && { formatAside: true }),
    ...(hasLoss(pairs) && { loss: compareLoss(pairs, inference) }),
  };
}

function inNats({ value, controlValue, ...loss }: LossGain): Comparison {
  return { reward: value, controlReward: controlValue, ...loss, normalised: loss.gain / controlValue, unit: "nats" };
}

export function lossGainOf({ loss }: Measures): Comparison | null {
  return loss ? inNats(loss) : null;
}

/** The reward that neither the answer's format nor the label prior can raise. */
export function rewardSkillOf({ labelled, formatFree: { balanced, ...plain } }: Measures): Comparison | null {
  return labelled ? balanced : plain;
}

/** The measure that a verdict rests on. */
export function skillOf(measures: Measures): Comparison | null {
  return lossGainOf(measures) ?? rewardSkillOf(measures);
}

/** `skillOf` alone. */
export function compareSkill(pairs: readonly Pair[], inference: IntervalOptions): Comparison | null {
  return hasLoss(pairs) ? inNats(compareLoss(pairs, inference)) : compareRewardSkill(pairs, inference);
}

/** `rewardSkillOf` alone. */
export function compareRewardSkill(pairs: readonly Pair[], inference: IntervalOptions): Comparison | null {
  const groups = groupsOf(pairs, true, inference);
  return groups.length > 0 ? compare(groups, formatFreeReward, inference) : null;
}
