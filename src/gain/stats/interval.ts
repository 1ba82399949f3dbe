// Confidence intervals for a weighted sum of stratum means.

import { variance } from "d3-array";
import { mean, memoize, sum, sumBy } from "es-toolkit";
import jStat from "jstat";
import { grouped } from "../../support/lists.js";
import type { Row } from "../prediction.js";

const ALPHA = 0.05;
const POWER = 0.8;

export type Interval = [low: number, high: number];

export interface IntervalOptions {
  /** Overrides `clusterBy`. Rows of one cluster may be correlated. */
  clusterOf?: (row: Row) => string;
  clusterBy?: "row" | "company" | undefined;
  /** The number of simultaneous intervals, for the Bonferroni correction. */
  tests?: number;
  /** Weights periods equally, instead of by inverse variance. */
  equalPeriods?: boolean;
}

/** The observations of one stratum. */
export interface Sample {
  weight: number;
  /** For rewards made from a loss, whose differences are far below 1. The pseudo-observations take the largest size. */
  isContinuous?: boolean;
  /** For `adjustedWaldEstimate`, each lies in [−1, 1]. Values of one cluster may be correlated, even across strata. */
  values: { value: number; cluster?: string | undefined }[];
}

interface Estimate {
  centre: number;
  variance: number;
  /** Degrees of freedom. */
  df: number;
}

/**
 * Each stratum gets one pseudo-observation at −1 and one at +1, which for paired right-or-wrong rewards is Bonett and
 * Price's adjusted Wald interval. A plain Wald or bootstrap interval has no width when the two sides agree on every
 * row, and too little when rows are few. In the centre, more than two strata share two such pairs, since many
 * small strata would otherwise shrink it to zero.
 */
export function adjustedWaldEstimate(samples: Sample[]): Estimate {
  const pseudoCount = Math.min(2, 4 / samples.length);
  const hasClusters = samples.some(({ values }) => values.some(({ cluster }) => cluster !== undefined));
  const parts = samples.map(({ weight, values, isContinuous }) => {
    const extreme = isContinuous ? values.reduce((most, { value }) => Math.max(most, Math.abs(value)), 0) : 1;
    const total = sumBy(values, ({ value }) => value);
    const scale = weight / (values.length + pseudoCount);
    const middle = total / (values.length + 2);
    const spread = (sumBy(values, ({ value }) => value ** 2) + 2 * extreme ** 2) / (values.length + 2) - middle ** 2;
    const residuals = (hasClusters ? values : []).map(({ value, cluster }) => ({
      cluster,
      size: scale * (value - total / values.length),
    }));
    return { centre: scale * total, variance: scale * weight * spread, residuals };
  });
  const independent = { centre: sumBy(parts, (part) => part.centre), variance: sumBy(parts, (part) => part.variance) };
  if (!hasClusters) return { ...independent, df: Infinity };
  const residuals = parts.flatMap((part) => part.residuals);
  const clusters = [...grouped(residuals, (residual) => residual.cluster ?? residual).values()];
  if (clusters.length === residuals.length) return { ...independent, df: Infinity };
  if (clusters.length === 1) return { ...independent, variance: Infinity, df: Infinity };
  const sizes = clusters.map((cluster) => cluster.map(({ size }) => size));
  const covariance = sum(sizes.map((cluster) => sum(cluster) ** 2 - sum(cluster.map((size) => size ** 2))));
  const df = clusters.length - 1;
  // A negative covariance is more often luck than real, so clustering never narrows an interval.
  return {
    ...independent,
    variance: ((independent.variance + Math.max(0, covariance)) * clusters.length) / df,
    df,
  };
}

/** For unbounded values, such as differences in loss. The variance is by row or by cluster, whichever is larger. */
export function studentEstimate(samples: Sample[]): Estimate {
  const centre = weightedMean(samples);
  const residuals = samples.flatMap(({ weight, values }) =>
    values.map(({ value, cluster }) => ({ cluster, size: (weight / values.length) * (value - centre) })),
  );
  const clusters = [...grouped(residuals, (residual) => residual.cluster ?? residual).values()];
  if (clusters.length === 1) return { centre, variance: Infinity, df: Infinity };
  const varianceOf = (sizes: number[]): number =>
    (sumBy(sizes, (size) => size ** 2) * sizes.length) / (sizes.length - 1);
  const byRow = varianceOf(residuals.map(({ size }) => size));
  const byCluster = varianceOf(clusters.map((cluster) => sumBy(cluster, ({ size }) => size)));
  return { centre, variance: Math.max(byRow, byCluster), df: clusters.length - 1 };
}

/** Adds the uncertainty of a mean over training seeds, with Satterthwaite's degrees of freedom. */
export function withSeedVariance(estimate: Estimate, bySeed: number[]): Estimate {
  const added = bySeed.length > 1 ? Number(variance(bySeed)) / bySeed.length : 0;
  if (added === 0 || estimate.variance === Infinity) return estimate;
  const total = estimate.variance + added;
  const df = total ** 2 / (estimate.variance ** 2 / estimate.df + added ** 2 / (bySeed.length - 1));
  return { centre: estimate.centre, variance: total, df };
}

// Quantiles are found by iteration, and a report asks for the same few thousands of times.
const normalQuantile = memoize((probability: number) => jStat.normal.inv(probability, 0, 1));
const studentQuantile = memoize((probability: number) => memoize((df: number) => jStat.studentt.inv(probability, df)));

function quantile(probability: number, df: number): number {
  return df > 1e4 ? normalQuantile(probability) : studentQuantile(probability)(df);
}

/** At 95% for `tests` intervals together, by the Bonferroni correction, and clipped to ±`bound`. */
export function confidenceInterval({ centre, variance, df }: Estimate, tests = 1, bound = 1): Interval {
  const margin = quantile(1 - ALPHA / 2 / tests, df) * Math.sqrt(variance);
  return [Math.max(-bound, centre - margin), Math.min(bound, centre + margin)];
}

/** For a proportion of `n` trials. */
export function wilsonInterval(share: number, n: number): Interval {
  const pull = quantile(1 - ALPHA / 2, Infinity) ** 2 / n;
  const margin = Math.sqrt(pull * share * (1 - share) + pull ** 2 / 4);
  return [Math.max(0, (share + pull / 2 - margin) / (1 + pull)), Math.min(1, (share + pull / 2 + margin) / (1 + pull))];
}

/** The minimum detectable effect: the smallest true value whose interval would exclude zero four times in five. */
export function detectable({ variance, df }: Omit<Estimate, "centre">, tests = 1, bound = 1): number {
  return Math.min(bound, (quantile(1 - ALPHA / 2 / tests, df) + quantile(POWER, df)) * Math.sqrt(variance));
}

/** +1 or −1 where the interval lies wholly on that side of zero, else 0. */
export function sideOf([low, high]: Interval): number {
  return low > 0 ? 1 : high < 0 ? -1 : 0;
}

export function weightedMean(samples: Sample[]): number {
  return sum(samples.map(({ weight, values }) => weight * mean(values.map(({ value }) => value))));
}
