// How rows are weighted: by period, and within a period by class.

import { range, sum, sumBy } from "es-toolkit";
import { at, grouped } from "../../support/lists.js";
import { subjectOf } from "../filing-columns.js";
import { byPeriod, type Pair } from "../pairs.js";
import { hasLabels, type Reward, type Row } from "../prediction.js";
import type { IntervalOptions } from "./inference.js";
import type { Stratum } from "./interval.js";

export interface Group {
  weight: number;
  pairs: Pair[];
}

/**
 * A period counts by the inverse of the variance that its label counts alone imply, so that one with a single row of
 * a class can't drown the rest, and the weights owe nothing to the answers.
 */
export function groupsOf(pairs: readonly Pair[], balanced: boolean, { equalPeriods }: IntervalOptions = {}): Group[] {
  const periods = [...byPeriod(pairs).values()].flatMap((own) => {
    if (!balanced || !hasLabels(at(own, 0).row)) return [[own]];
    const classes = [...grouped(own, ({ row }) => row.label).values()];
    return classes.length > 1 ? [classes] : [];
  });
  const weights = periods.map((classes) =>
    equalPeriods ? 1 : classes.length ** 2 / sum(classes.map(({ length }) => 1 / length)),
  );
  const total = sum(weights);
  return periods.flatMap((classes, period) =>
    classes.map((own) => ({ weight: at(weights, period) / total / classes.length, pairs: own })),
  );
}

export function strataOf(groups: Group[], measure: (pair: Pair) => number, inference: IntervalOptions): Stratum[] {
  const { clusterBy, clusterOf = (row: Row) => (clusterBy === "company" ? subjectOf(row) : undefined) } = inference;
  return groups.map(({ weight, pairs }) => ({
    weight,
    isContinuous: pairs[0]?.row.loss !== undefined,
    values: pairs.map((pair) => ({ value: measure(pair), cluster: clusterOf(pair.row) })),
  }));
}

export function rewardByRun(groups: Group[], side: "ours" | "theirs", rewardOf: Reward): number[] {
  const runs = Math.min(...groups.map(({ pairs }) => at(pairs, 0)[side].length));
  return range(runs).map((run) =>
    sumBy(
      groups,
      ({ weight, pairs }) => weight * (sumBy(pairs, (pair) => rewardOf(pair[side][run] as Row)) / pairs.length),
    ),
  );
}
