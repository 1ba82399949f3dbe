// Pass rates by the length of a chain, and where episodes fail.

import { ascending, group } from "d3-array";
import { meanBy } from "es-toolkit";
import { at } from "../../support/lists.js";
import { percent } from "../../support/words.js";
import { type EpisodeRecord, FAILURES, type Failure } from "../episode-record.js";
import { against, byPeriod, ofArm, type Pair, type Side } from "../pairs.js";
import type { Reward, Row } from "../prediction.js";
import { type Comparison, compare } from "../stats/compare.js";
import { type Interval, type IntervalOptions, wilsonInterval } from "../stats/interval.js";
import { stratify } from "../stats/strata.js";

interface FailureCount {
  /** The task at which the episodes failed, counted from 1. Null outside chains of tasks. */
  task: number | null;
  why: Failure;
  episodes: number;
}

export interface PassRate {
  rate: number;
  interval: Interval;
  episodes: number;
  meanTurns: number;
  /** The share of replies that ran out of tokens. */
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
  /** The difference in pass rate, paired by case. */
  gain: Comparison;
}

const passShare: Reward = ({ episodes = [] }) => meanBy(episodes, ({ failure }) => Number(failure === null));

/** NaN where there are no turns. */
function cutShare(episodes: EpisodeRecord[]): number {
  const turns = episodes.flatMap((episode) => episode.turns);
  return meanBy(turns, ({ isCut }) => Number(isCut));
}

function episodesIn(rows: Row[]): EpisodeRecord[] {
  return rows.flatMap(({ episodes = [] }) => episodes);
}

/** Samples and seeds of one case aren't independent, so the interval counts cases. */
function passRateOf(pairs: Pair[], side: Side, isChain: boolean): PassRate {
  const rows = pairs.flatMap((pair) => pair[side]);
  const episodes = episodesIn(rows);
  const rate = meanBy(rows, passShare);
  const taskOf = ({ tasksDone }: EpisodeRecord): number | null =>
    isChain || tasksDone !== undefined ? (tasksDone ?? 0) + 1 : null;
  const failures = [...group(episodes, taskOf)]
    .sort(([a], [b]) => ascending(a ?? 0, b ?? 0))
    .flatMap(([task, ended]) =>
      FAILURES.map((why) => ({ task, why, episodes: ended.filter(({ failure }) => failure === why).length })),
    );
  return {
    rate,
    interval: wilsonInterval(rate, pairs.length),
    episodes: episodes.length,
    meanTurns: meanBy(episodes, ({ turns }) => turns.length),
    cut: cutShare(episodes) || 0,
    failures: failures.filter((failure) => failure.episodes > 0),
  };
}

/** The rows that are episodes, paired with the stateless agent's. */
export function episodePairs(heldOut: Row[]): Pair[] {
  const played = heldOut.filter(({ episodes }) => episodes);
  return against("stateless", played);
}

/** For one phase's held-out rows. Empty unless some are episodes. */
export function episodeGains(heldOut: Row[], options: IntervalOptions): EpisodeGain[] {
  return [...byPeriod(episodePairs(heldOut))].flatMap(([evalSet, period]) =>
    [...group(period, ({ row }) => row.length ?? 0).values()]
      .map((pairs) => {
        const length = at(pairs, 0).row.length ?? null;
        const stateful = passRateOf(pairs, "treatment", length !== null);
        const stateless = passRateOf(pairs, "control", length !== null);
        const gain = compare(stratify(pairs, false), passShare, options);
        return { evalSet, length, n: pairs.length, stateful, stateless, gain };
      })
      .sort((a, b) => ascending(a.length ?? 0, b.length ?? 0)),
  );
}

/** A smaller share of cut replies points to the model, and not to the limit. */
const NOTABLY_CUT = 0.25;

/** `heldOut` are the latest state's. */
export function cutNotes(heldOut: Row[]): string[] {
  return [...group(ofArm(heldOut, "stateful"), ({ evalSet }) => evalSet)].flatMap(([evalSet, rows]) => {
    const share = cutShare(episodesIn(rows));
    return share >= NOTABLY_CUT
      ? `In ${evalSet}, ${percent(share)} of the replies were cut off at their limit, which episodes.replyTokens sets.`
      : [];
  });
}
