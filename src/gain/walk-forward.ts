// The rows that a verdict rests on, pooled and in order.

import { ascending } from "d3-array";
import { range, uniq } from "es-toolkit";
import { at } from "../support/lists.js";
import { type PeriodGain, type Pooled, periodGains, pooled } from "./cells.js";
import type { Chain } from "./chain.js";
import { type Comparison, compare, compareSkill, groupsOf, rewardByRun } from "./compare.js";
import { dateOf } from "./filing-columns.js";
import type { Inference } from "./inference.js";
import { against, type Pair } from "./pairs.js";
import { formatFreeReward, plainReward } from "./prediction.js";

const MOST_POINTS = 80;

export interface WalkForward extends Pooled {
  periods: (PeriodGain & { phase: string })[];
  /** The gain in balanced accuracy with the format aside, for each pooled run. */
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
export function forwardPairs({ phases }: Chain): Pair[] {
  return phases
    .flatMap(({ forward }) => against("stateless", forward))
    .sort(({ row: a }, { row: b }) => ascending(dateOf(a) ?? "", dateOf(b) ?? "") || ascending(a.id, b.id));
}

export function walkForwardOf(chain: Chain, inference: Inference): WalkForward | null {
  const pairs = forwardPairs(chain);
  if (pairs.length === 0) return null;
  const groups = groupsOf(pairs, true);
  const skill = (side: "ours" | "theirs"): number[] =>
    groups.length > 0 ? rewardByRun(groups, side, formatFreeReward) : [];
  const stateless = skill("theirs");
  return {
    ...pooled(pairs, inference),
    periods: chain.phases.flatMap(({ name, forward, majority }) =>
      periodGains(against("stateless", forward), majority, { ...inference, tests: 1 }).map((gain) => ({
        phase: name,
        ...gain,
      })),
    ),
    skillByRun: skill("ours").map((reward, run) => reward - at(stateless, run)),
  };
}

export function runningGain(pairs: Pair[], inference: Inference): RunningPoint[] {
  const points = Math.min(MOST_POINTS, pairs.length);
  return uniq(range(points).map((point) => Math.ceil(((point + 1) * pairs.length) / points))).map((rows) => {
    const soFar = pairs.slice(0, rows);
    const { row } = at(soFar, rows - 1);
    const accuracy = compare(groupsOf(soFar, false), plainReward, inference);
    return { rows, date: dateOf(row), evalSet: row.evalSet, accuracy, skill: compareSkill(soFar, inference) };
  });
}
