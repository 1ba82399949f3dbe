// Pass rates by the length of a chain, and where episodes fail.

import { ascending, group } from "d3-array";
import { meanBy } from "es-toolkit";
import { at } from "../../support/lists.js";
import { percent } from "../../support/words.js";
import { type EpisodeRecord, FAILURES, type Failure } from "../episode-record.js";
import { against, byPeriod, ofArm } from "../pairs.js";
import type { Reward, Row } from "../prediction.js";
import { type Comparison, compare } from "../stats/compare.js";
import { groupsOf } from "../stats/groups.js";
import type { IntervalOptions } from "../stats/inference.js";
import { type Interval, shareInterval } from "../stats/interval.js";

export interface FailureCount {
  /** The task at which they failed, counted from 1. Null outside chains of tasks. */
  task: number | null;
  why: Failure;
  episodes: number;
}

export interface PassRate {
  rate: number;
  interval: Interval;
  episodes: number;
  meanTurns: number;
  /** The share of its replies that ran out of tokens. */
  cut: number;
  failures: FailureCount[];
}

export interface EpisodeGain {
  evalSet: string;
  /** Null where the cases aren't chains of tasks. */
  length: number | null;
  n: number;
  stateful: PassRate;
  stateless: PassRate;
  /** In the pass rate, paired by case. */
  gain: Comparison;
}

const passShare: Reward = ({ episodes = [] }) => meanBy(episodes, ({ failure }) => Number(failure === null));

/** Samples and seeds of one case aren't independent, so the interval counts cases. */
function passRateOf(rows: Row[], cases: number, isChain: boolean): PassRate {
  const [all, rate] = [rows.flatMap(({ episodes = [] }) => episodes), meanBy(rows, passShare)];
  const turns = all.flatMap((own) => own.turns);
  const taskOf = ({ tasksDone }: EpisodeRecord): number | null =>
    isChain || tasksDone !== undefined ? (tasksDone ?? 0) + 1 : null;
  const failures = [...group(all, taskOf)]
    .sort(([a], [b]) => ascending(a ?? 0, b ?? 0))
    .flatMap(([task, own]) =>
      FAILURES.map((why) => ({ task, why, episodes: own.filter(({ failure }) => failure === why).length })),
    );
  return {
    rate,
    interval: shareInterval(rate, cases),
    episodes: all.length,
    meanTurns: turns.length / all.length,
    cut: turns.length > 0 ? meanBy(turns, ({ isCut }) => Number(isCut)) : 0,
    failures: failures.filter(({ episodes }) => episodes > 0),
  };
}

/** Of one phase's held-out rows. Empty unless some are episodes. */
export function episodeGains(heldOut: Row[], inference: IntervalOptions): EpisodeGain[] {
  const played = against(
    "stateless",
    heldOut.filter(({ episodes }) => episodes),
  );
  return [...byPeriod(played)].flatMap(([evalSet, all]) =>
    [...group(all, ({ row }) => row.length ?? 0).values()]
      .map((pairs) => {
        const length = at(pairs, 0).row.length ?? null;
        const of = (side: "ours" | "theirs"): PassRate =>
          passRateOf(
            pairs.flatMap((pair) => pair[side]),
            pairs.length,
            length !== null,
          );
        const gain = compare(groupsOf(pairs, false), passShare, inference);
        return { evalSet, length, n: pairs.length, stateful: of("ours"), stateless: of("theirs"), gain };
      })
      .sort((a, b) => ascending(a.length ?? 0, b.length ?? 0)),
  );
}

/** A few long replies are the model's own doing. */
const NOTABLY_CUT = 0.25;

/** `heldOut` are the latest state's. */
export function cutNotes(heldOut: Row[]): string[] {
  return [...group(ofArm(heldOut, "stateful"), ({ evalSet }) => evalSet)].flatMap(([evalSet, rows]) => {
    const turns = rows.flatMap(({ episodes = [] }) => episodes.flatMap((own) => own.turns));
    const share = meanBy(turns, ({ isCut }) => Number(isCut));
    return share >= NOTABLY_CUT
      ? `In ${evalSet}, ${percent(share)} of the replies were cut off at their limit, which episodes.replyTokens sets.`
      : [];
  });
}
