// Summaries of R[i][j], the reward on period j after the last phase of period i. docs/gain.md defines them.

import { mean } from "es-toolkit";
import { at, grouped } from "../../support/lists.js";
import type { Chain } from "../chain.js";
import { ofArm, type Pair, pairsOf } from "../pairs.js";
import { plainReward, type Row } from "../prediction.js";
import { type Comparison, compare, compareRewardSkill, compareSkill } from "../stats/compare.js";
import type { Interval, IntervalOptions } from "../stats/interval.js";
import { stratify } from "../stats/strata.js";

export interface Change {
  value: number;
  interval: Interval;
}

/** Each is null where the chain has no cells for it. */
interface Transfer {
  backward: Change | null;
  forward: Change | null;
  plasticity: Change | null;
  /** The opposite of stability. A maximum of noisy cells is biased upwards, so it has no interval. */
  forgetting: number | null;
}

type Measure = (pairs: Pair[], options: IntervalOptions) => Comparison | null;

const compareAccuracy: Measure = (pairs, options) => compare(stratify(pairs, false, options), plainReward, options);

function transferIn({ phases, timeline }: Chain, measure: Measure, options: IntervalOptions): Transfer {
  const states = timeline.flatMap((period) => phases.findLast((phase) => phase.period === period) ?? []);
  const last = states.length - 1;
  const equalWeights = { ...options, equalPeriods: true };
  const byPeriod = states.map(({ heldOut }) => grouped(heldOut, ({ evalSet }) => evalSet));
  /** State −1 is the stateless model. */
  function rowsOf(state: number, period: number): Row[] {
    const rows = at(byPeriod, state < 0 ? period : state).get(at(states, period).period) ?? [];
    return ofArm(rows, state < 0 ? "stateless" : "stateful");
  }
  function change(terms: [treatment: number, control: number, period: number][]): Change | null {
    const pairs = terms.flatMap(([treatment, control, period]) =>
      pairsOf(rowsOf(treatment, period), rowsOf(control, period)),
    );
    const comparison = pairs.length > 0 ? measure(pairs, equalWeights) : null;
    return comparison && { value: comparison.gain, interval: comparison.interval };
  }
  const periods = [...states.keys()];
  const earlier = periods.slice(0, -1);
  const drops = earlier.flatMap((period) => {
    const since = earlier.slice(period).flatMap((state) => change([[state, last, period]])?.value ?? []);
    return since.length > 0 ? Math.max(...since) : [];
  });
  return {
    backward: change(earlier.map((period) => [last, period, period])),
    forward: change(periods.slice(1).map((period) => [period - 1, -1, period])),
    plasticity: change(periods.map((period) => [period, period - 1, period])),
    forgetting: drops.length > 0 ? mean(drops) : null,
  };
}

export interface Transfers {
  accuracy: Transfer;
  /** In balanced accuracy with the format aside. */
  skill: Transfer;
  /** In nats a token, over the periods that are scored by loss. Absent if none is. */
  loss?: Transfer;
}

export function transfersOf(chain: Chain, options: IntervalOptions): Transfers {
  const byLoss = chain.phases.map((phase) => ({
    ...phase,
    heldOut: phase.heldOut.filter(({ evalSet, loss }) => loss !== undefined && chain.timeline.includes(evalSet)),
  }));
  return {
    accuracy: transferIn(chain, compareAccuracy, options),
    skill: transferIn(chain, compareRewardSkill, options),
    ...(byLoss.some(({ heldOut }) => heldOut.length > 0) && {
      loss: transferIn({ ...chain, phases: byLoss }, compareSkill, options),
    }),
  };
}
