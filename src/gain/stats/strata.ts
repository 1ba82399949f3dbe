// Stratification of pairs: by period and, for balanced accuracy, by class within each period.

import { range, sum, sumBy } from "es-toolkit";
import { at, grouped } from "../../support/lists.js";
import { subjectOf } from "../filing-columns.js";
import { byPeriod, type Pair, type Side } from "../pairs.js";
import { hasLabels, type Reward, type Row } from "../prediction.js";
import type { IntervalOptions, Sample } from "./interval.js";

export interface Stratum {
  weight: number;
  pairs: Pair[];
}

/**
 * A period is weighted by the inverse of the variance that its label counts alone imply, so that one with a single
 * row of a class can't dominate, and the weights don't depend on the answers. Balancing drops one-label periods.
 */
export function stratify(pairs: readonly Pair[], balanced: boolean, { equalPeriods }: IntervalOptions = {}): Stratum[] {
  const periods = [...byPeriod(pairs).values()].flatMap((period) => {
    if (!balanced || !hasLabels(at(period, 0).row)) return [[period]];
    const classes = [...grouped(period, ({ row }) => row.label).values()];
    return classes.length > 1 ? [classes] : [];
  });
  const weights = periods.map((classes) =>
    equalPeriods ? 1 : classes.length ** 2 / sum(classes.map(({ length }) => 1 / length)),
  );
  const total = sum(weights);
  return periods.flatMap((classes, index) =>
    classes.map((members) => ({ weight: at(weights, index) / total / classes.length, pairs: members })),
  );
}

/** Fewer clusters than this say almost nothing of their variance. The interval is then of these documents alone. */
const FEWEST_DOCUMENTS = 5;

/** A row's document, or its company. */
function defaultClusterOf(strata: Stratum[]): (row: Row) => string | undefined {
  const documents = new Set(strata.flatMap(({ pairs }) => pairs.flatMap(({ row }) => row.document ?? [])));
  return documents.size >= FEWEST_DOCUMENTS ? (row) => row.document : subjectOf;
}

export function samplesOf(strata: Stratum[], measure: (pair: Pair) => number, options: IntervalOptions): Sample[] {
  const { clusterBy, clusterOf = clusterBy === "company" ? defaultClusterOf(strata) : undefined } = options;
  return strata.map(({ weight, pairs }) => ({
    weight,
    isContinuous: pairs[0]?.row.loss !== undefined,
    values: pairs.map((pair) => ({ value: measure(pair), cluster: clusterOf?.(pair.row) })),
  }));
}

export function rewardByRun(strata: Stratum[], side: Side, rewardOf: Reward): number[] {
  const runs = Math.min(...strata.map(({ pairs }) => at(pairs, 0)[side].length));
  return range(runs).map((run) =>
    sumBy(
      strata,
      ({ weight, pairs }) => weight * (sumBy(pairs, (pair) => rewardOf(pair[side][run] as Row)) / pairs.length),
    ),
  );
}
