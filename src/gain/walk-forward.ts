// Each filing answered by the latest state that was complete before its period began.

import { ascending } from "d3-array";
import { range, uniq } from "es-toolkit";
import { at } from "../support/lists.js";
import { type PeriodGain, type Pooled, periodGains, pooled } from "./cells.js";
import type { Chain } from "./chain.js";
import { type Comparison, compare, compareSkill, groupsOf, type Inference, rewardByRun } from "./compare.js";
import { against, type Pair } from "./pairs.js";
import { formatFreeReward, plainReward } from "./prediction.js";

const MOST_POINTS = 80;

export interface WalkForward extends Pooled {
  periods: (PeriodGain & { phase: string })[];
  /** The gain in balanced accuracy with the format aside, for each pooled run. */
  skillByRun: number[];
}

/** Of the first `filings`, or rows, in order. */
export interface RunningPoint {
  filings: number;
  date: string | null;
  evalSet: string;
  accuracy: Comparison;
  skill: Comparison | null;
}

/** In date order. */
export function forwardPairs({ phases }: Chain): Pair[] {
  return phases
    .flatMap(({ forward }) => against("stateless", forward))
    .sort(({ row: a }, { row: b }) => ascending(a.filingDate ?? "", b.filingDate ?? "") || ascending(a.id, b.id));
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
  return uniq(range(points).map((point) => Math.ceil(((point + 1) * pairs.length) / points))).map((filings) => {
    const soFar = pairs.slice(0, filings);
    const { filingDate: date, evalSet } = at(soFar, filings - 1).row;
    const accuracy = compare(groupsOf(soFar, false), plainReward, inference);
    return { filings, date, evalSet, accuracy, skill: compareSkill(soFar, inference) };
  });
}
