// Whether a state does worse on a new period than on the one it was trained on.
import { mean } from "es-toolkit";
import type { Chain } from "./chain.js";
import { groupsOf, type Inference, strataOf } from "./compare.js";
import { type Interval, intervalOf, type Stratum, uncertaintyOf, weightedMean } from "./interval.js";
import { against, byPeriod, type Pair } from "./pairs.js";
import { formatFreeReward } from "./prediction.js";

/** In balanced accuracy with the format aside. */
export interface Drift {
  phase: string;
  period: string;
  evalSet: string;
  before: number;
  after: number;
  /** Of `after − before`, allowing for the number of such comparisons. */
  interval: Interval;
}

/** Rewards are stretched to [−1, 1] and their weights halved, which makes the interval Agresti and Caffo's. */
function stretched(pairs: Pair[], sign: number, inference: Inference): Stratum[] {
  const groups = groupsOf(pairs, true).map((own) => ({ ...own, weight: (sign * own.weight) / 2 }));
  return strataOf(groups, ({ ours }) => 2 * mean(ours.map(formatFreeReward)) - 1, inference);
}

export function driftsOf({ stream, phases }: Chain, inference: Inference): Drift[] {
  if (stream !== "filings") return [];
  const contrasts = phases.flatMap(({ name, period, heldOut, forward }) => {
    const own = stretched(byPeriod(against("stateless", heldOut)).get(period) ?? [], -1, inference);
    return [...byPeriod(against("stateless", forward))].flatMap(([evalSet, pairs]) => {
      const later = stretched(pairs, 1, inference);
      return own.length > 0 && later.length > 0 ? { phase: name, period, evalSet, own, later } : [];
    });
  });
  return contrasts.map(({ own, later, ...names }) => ({
    ...names,
    before: 0.5 - weightedMean(own),
    after: 0.5 + weightedMean(later),
    interval: intervalOf(uncertaintyOf([...own, ...later]), contrasts.length * (inference.tests ?? 1)),
  }));
}
