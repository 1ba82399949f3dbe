// Whether a state does worse on a new period than on the one it was trained on.

import { mean } from "es-toolkit";
import type { Chain, Drift } from "../chain.js";
import { against, byPeriod, type Pair } from "../pairs.js";
import { formatFreeReward } from "../prediction.js";
import { groupsOf, strataOf } from "../stats/groups.js";
import type { IntervalOptions } from "../stats/inference.js";
import { confidenceInterval, type Stratum, uncertaintyOf, weightedMean } from "../stats/interval.js";
import { hasLoss } from "../stats/loss.js";

/** Rewards are stretched to [−1, 1] and their weights halved, which makes the interval Agresti and Caffo's. */
function stretched(pairs: Pair[], sign: number, inference: IntervalOptions): Stratum[] {
  // The texts of two periods aren't equally hard, so their losses don't compare.
  const groups = groupsOf(hasLoss(pairs) ? [] : pairs, true).map((own) => ({
    ...own,
    weight: (sign * own.weight) / 2,
  }));
  return strataOf(groups, ({ ours }) => 2 * mean(ours.map(formatFreeReward)) - 1, inference);
}

export function driftsOf({ phases }: Chain, inference: IntervalOptions): Drift[] {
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
    interval: confidenceInterval(uncertaintyOf([...own, ...later]), contrasts.length * (inference.tests ?? 1)),
  }));
}
