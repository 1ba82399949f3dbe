// The rows that a verdict rests on, pooled and in order.

import { ascending } from "d3-array";
import { range, uniq } from "es-toolkit";
import { at } from "../../support/lists.js";
import type { Chain } from "../chain.js";
import { dateOf } from "../filing-columns.js";
import { type PeriodGain, type Pooled, periodGains, pooled } from "../measures/cells.js";
import { against, type Pair } from "../pairs.js";
import { type Control, formatFreeReward, plainReward } from "../prediction.js";
import { type Comparison, compare, compareSkill } from "../stats/compare.js";
import { groupsOf, rewardByRun } from "../stats/groups.js";
import type { IntervalOptions } from "../stats/inference.js";
import { hasLoss, lossByRun } from "../stats/loss.js";

const MOST_POINTS = 80;

export interface WalkForward extends Pooled {
  periods: (PeriodGain & { phase: string })[];
  /** The same rows against each other control that answers them. */
  controls: (Pooled & { control: Control })[];
  /** The gain in the verdict's measure, for each pooled run. */
  skillByRun: number[];
}

/** Of the first rows, in order. */
export interface RunningPoint {
  rows: number;
  date: string | null;
  evalSet: string;
  accuracy: Comparison;
  skill: Comparison | null;
}

/** In date order. */
export function forwardPairs({ phases }: Chain, control: Control = "stateless"): Pair[] {
  return phases
    .flatMap(({ forward }) => against(control, forward))
    .sort(({ row: a }, { row: b }) => ascending(dateOf(a) ?? "", dateOf(b) ?? "") || ascending(a.id, b.id));
}

export function walkForwardOf(chain: Chain, inference: IntervalOptions): WalkForward | null {
  const pairs = forwardPairs(chain);
  if (pairs.length === 0) return null;
  const groups = groupsOf(pairs, true);
  const skill = (side: "ours" | "theirs"): number[] =>
    hasLoss(pairs)
      ? lossByRun(pairs, side).map((loss) => -loss)
      : groups.length > 0
        ? rewardByRun(groups, side, formatFreeReward)
        : [];
  const stateless = skill("theirs");
  return {
    ...pooled(pairs, inference),
    periods: chain.phases.flatMap(({ name, forward, majority }) =>
      periodGains(against("stateless", forward), majority, { ...inference, tests: 1 }).map((gain) => ({
        phase: name,
        ...gain,
      })),
    ),
    controls: chain.controls.flatMap(({ name: control }) => {
      const controlPairs = control === "stateless" ? [] : forwardPairs(chain, control);
      return controlPairs.length > 0 ? { control, ...pooled(controlPairs, inference) } : [];
    }),
    skillByRun: skill("ours").map((reward, run) => reward - at(stateless, run)),
  };
}

export function runningGain(pairs: Pair[], inference: IntervalOptions): RunningPoint[] {
  const points = Math.min(MOST_POINTS, pairs.length);
  // The interval of a loss on fewer rows is so wide that it would flatten the rest of the curve.
  const fewest = hasLoss(pairs) ? Math.min(5, pairs.length) : 1;
  const counts = range(points).map((point) => Math.max(fewest, Math.ceil(((point + 1) * pairs.length) / points)));
  return uniq(counts).map((rows) => {
    const soFar = pairs.slice(0, rows);
    const { row } = at(soFar, rows - 1);
    const accuracy = compare(groupsOf(soFar, false), plainReward, inference);
    return { rows, date: dateOf(row), evalSet: row.evalSet, accuracy, skill: compareSkill(soFar, inference) };
  });
}
