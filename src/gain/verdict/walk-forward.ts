// The rows that a verdict rests on, pooled and in order.

import { ascending } from "d3-array";
import { range, uniq } from "es-toolkit";
import { at } from "../../support/lists.js";
import type { Chain } from "../chain.js";
import { dateOf } from "../filing-columns.js";
import { type PeriodGain, type Pooled, periodGains, pooled } from "../measures/cells.js";
import { against, type Pair, type Side } from "../pairs.js";
import { type Control, formatFreeReward, plainReward } from "../prediction.js";
import { type Comparison, compare, compareSkill } from "../stats/compare.js";
import type { IntervalOptions } from "../stats/interval.js";
import { hasLoss, negatedLoss } from "../stats/loss.js";
import { rewardByRun, stratify } from "../stats/strata.js";

const MOST_POINTS = 80;

export interface WalkForward extends Pooled {
  periods: (PeriodGain & { phase: string })[];
  /** The same rows against each other control that answers them. */
  controls: (Pooled & { control: Control })[];
  /** The gain in the verdict's measure, for each pooled run. */
  skillByRun: number[];
}

/** The gain on the first `rows` rows. */
export interface RunningPoint {
  rows: number;
  date: string | null;
  evalSet: string;
  accuracy: Comparison;
  skill: Comparison | null;
}

/** The verdict's pairs, in date order. */
export function forwardPairs({ phases }: Chain, control: Control = "stateless"): Pair[] {
  return phases
    .flatMap(({ forward }) => against(control, forward))
    .sort(({ row: a }, { row: b }) => ascending(dateOf(a) ?? "", dateOf(b) ?? "") || ascending(a.id, b.id));
}

export function walkForwardOf(chain: Chain, options: IntervalOptions): WalkForward | null {
  const pairs = forwardPairs(chain);
  if (pairs.length === 0) return null;
  const isByLoss = hasLoss(pairs);
  const strata = stratify(pairs, !isByLoss);
  const skill = (side: Side): number[] =>
    strata.length > 0 ? rewardByRun(strata, side, isByLoss ? negatedLoss : formatFreeReward) : [];
  const stateless = skill("control");
  return {
    ...pooled(pairs, options),
    periods: chain.phases.flatMap(({ name, forward, majority }) =>
      periodGains(against("stateless", forward), majority, { ...options, tests: 1 }).map((gain) => ({
        phase: name,
        ...gain,
      })),
    ),
    controls: chain.controls.flatMap(({ name: control }) => {
      const controlPairs = control === "stateless" ? [] : forwardPairs(chain, control);
      return controlPairs.length > 0 ? { control, ...pooled(controlPairs, options) } : [];
    }),
    skillByRun: skill("treatment").map((reward, run) => reward - at(stateless, run)),
  };
}

export function runningGain(pairs: Pair[], options: IntervalOptions): RunningPoint[] {
  const points = Math.min(MOST_POINTS, pairs.length);
  // The interval of a loss on fewer rows is so wide that it would flatten the rest of the curve.
  const fewest = hasLoss(pairs) ? Math.min(5, pairs.length) : 1;
  const counts = range(points).map((point) => Math.max(fewest, Math.ceil(((point + 1) * pairs.length) / points)));
  return uniq(counts).map((rows) => {
    const soFar = pairs.slice(0, rows);
    const { row } = at(soFar, rows - 1);
    const accuracy = compare(stratify(soFar, false), plainReward, options);
    return { rows, date: dateOf(row), evalSet: row.evalSet, accuracy, skill: compareSkill(soFar, options) };
  });
}
