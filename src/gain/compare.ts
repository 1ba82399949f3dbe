// The gain of one side over another on matched rows, from one period or pooled over several.

import { group } from "d3-array";
import { mean, range, sum } from "es-toolkit";
import { at } from "../support/lists.js";
import { subjectOf } from "./filing-columns.js";
import type { Inference } from "./inference.js";
import { detectable, type Interval, intervalOf, type Stratum, uncertaintyOf, withSeeds } from "./interval.js";
import { byPeriod, type Pair } from "./pairs.js";
import { formatFreeReward, hasLabels, plainReward, type Reward, type Row } from "./prediction.js";

export interface Comparison {
  reward: number;
  controlReward: number;
  gain: number;
  interval: Interval;
  /** The gain as a share of the most that there was to gain. Null if the control is perfect. */
  normalised: number | null;
  /** The smallest true gain that these rows would show four times in five. */
  detectable: number;
}

export interface Accuracies extends Comparison {
  /** The same on balanced accuracy within each period; null where no period has two labels. */
  balanced: Comparison | null;
}

export interface Measures extends Accuracies {
  /** The same with an unparsed answer taken to be the likelier label. */
  formatFree: Accuracies;
  /** Whether any of the rows' answers are labels. If none is, only the plain reward means anything. */
  labelled: boolean;
}

export interface Group {
  weight: number;
  pairs: Pair[];
}

/**
 * A period counts by the inverse of the variance that its label counts alone imply, so that one with a single row of
 * a class can't drown the rest, and the weights owe nothing to the answers.
 */
export function groupsOf(pairs: readonly Pair[], balanced: boolean, { equalPeriods }: Inference = {}): Group[] {
  const periods = [...byPeriod(pairs).values()].flatMap((own) => {
    if (!balanced || !hasLabels(at(own, 0).row)) return [[own]];
    const classes = [...group(own, ({ row }) => row.label).values()];
    return classes.length > 1 ? [classes] : [];
  });
  const weights = periods.map((classes) =>
    equalPeriods ? 1 : classes.length ** 2 / sum(classes.map(({ length }) => 1 / length)),
  );
  return periods.flatMap((classes, period) =>
    classes.map((own) => ({ weight: at(weights, period) / sum(weights) / classes.length, pairs: own })),
  );
}

export function strataOf(groups: Group[], measure: (pair: Pair) => number, { clusterBy }: Inference): Stratum[] {
  const clusterOf = (row: Row) => (clusterBy === "company" ? subjectOf(row) : undefined);
  return groups.map(({ weight, pairs }) => ({
    weight,
    isContinuous: pairs[0]?.row.loss !== undefined,
    values: pairs.map((pair) => ({ value: measure(pair), cluster: clusterOf(pair.row) })),
  }));
}

export function rewardByRun(groups: Group[], side: "ours" | "theirs", rewardOf: Reward): number[] {
  const runs = Math.min(...groups.map(({ pairs }) => at(pairs, 0)[side].length));
  return range(runs).map((run) =>
    sum(groups.map(({ weight, pairs }) => weight * mean(pairs.map((pair) => rewardOf(at(pair[side], run)))))),
  );
}

export function compare(groups: Group[], rewardOf: Reward, inference: Inference): Comparison {
  const [ours, theirs] = [rewardByRun(groups, "ours", rewardOf), rewardByRun(groups, "theirs", rewardOf)];
  const difference = (pair: Pair): number => mean(pair.ours.map(rewardOf)) - mean(pair.theirs.map(rewardOf));
  const uncertainty = withSeeds(withSeeds(uncertaintyOf(strataOf(groups, difference, inference)), ours), theirs);
  const [reward, controlReward] = [mean(ours), mean(theirs)];
  return {
    reward,
    controlReward,
    gain: reward - controlReward,
    interval: intervalOf(uncertainty, inference.tests),
    normalised: controlReward < 1 - 1e-9 ? (reward - controlReward) / (1 - controlReward) : null,
    detectable: detectable(uncertainty, inference.tests),
  };
}

/** `pairs` must not be empty. */
export function measuresOf(pairs: readonly Pair[], inference: Inference): Measures {
  const labelled = pairs.some(({ row }) => hasLabels(row));
  const [plain, balanced] = [groupsOf(pairs, false, inference), labelled ? groupsOf(pairs, true, inference) : []];
  const accuracies = (rewardOf: Reward): Accuracies => ({
    ...compare(plain, rewardOf, inference),
    balanced: balanced.length > 0 ? compare(balanced, rewardOf, inference) : null,
  });
  return { ...accuracies(plainReward), formatFree: accuracies(formatFreeReward), labelled };
}

/** The measure that a verdict rests on, which neither the answer's format nor the label prior can raise. */
export function skillOf({ labelled, formatFree: { balanced, ...plain } }: Measures): Comparison | null {
  return labelled ? balanced : plain;
}

/** `skillOf` alone. */
export function compareSkill(pairs: readonly Pair[], inference: Inference): Comparison | null {
  const groups = groupsOf(pairs, true, inference);
  return groups.length > 0 ? compare(groups, formatFreeReward, inference) : null;
}
