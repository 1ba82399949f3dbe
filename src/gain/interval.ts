import { mean, sum } from "../support/lists.js";

const Z_95 = 1.959964;

export type Interval = [low: number, high: number];

/**
 * A 95% interval for the mean, over groups, of each group's mean paired difference. Differences lie in [−1, 1].
 *
 * Each group gets one imagined row won by each side, which for right-or-wrong rewards and one group is Bonett and
 * Price's adjusted Wald interval. A plain Wald or bootstrap interval has no width when the two sides agree on
 * every row, and too little when rows are few.
 */
export function pairedInterval(groups: readonly (readonly number[])[]): Interval {
  const adjusted = groups.map((differences) => {
    const rows = differences.length + 2;
    const centre = sum(differences) / rows;
    const meanSquare = (sum(differences.map((difference) => difference ** 2)) + 2) / rows;
    return { centre, variance: (meanSquare - centre ** 2) / rows };
  });
  const centre = mean(adjusted.map((group) => group.centre));
  const margin = (Z_95 * Math.sqrt(sum(adjusted.map((group) => group.variance)))) / groups.length;
  return [Math.max(-1, centre - margin), Math.min(1, centre + margin)];
}
