// Several subjects side by side.

import { group } from "d3-array";
import type { ChainPlan } from "../core/plan.js";
import type { Wording } from "../gain/chain.js";
import { isEarned } from "../gain/measures/collapse.js";
import { pairsOf, rowKey } from "../gain/pairs.js";
import type { Row } from "../gain/prediction.js";
import { paretoFrontier } from "../gain/selection.js";
import { type Comparison, compareSkill, measuresOf, skillOf } from "../gain/stats/compare.js";
import type { IntervalOptions } from "../gain/stats/inference.js";
import { FORMAT_VERSION } from "../store/run/run-folder.js";
import { digest } from "../support/files/hash.js";
import { at } from "../support/lists.js";
import { counted, listed } from "../support/words.js";
import type { Analysis } from "./analysis.js";
import { type Cost, totalCost } from "./cost.js";
import type { Gain } from "./gain.js";
import { wordingOf } from "./measures.js";
import { type Ranking, rankingOf } from "./ranking.js";

export interface Entrant {
  name: string;
  /** Walk-forward, on the rows that all entrants answered, in the verdict's measure. Null if there are none. */
  common: Comparison | null;
  /** Whether that is above zero, and not only by a collapsed state. */
  gains: boolean;
  /** Of learning and of answering walk-forward. */
  cost: Cost;
  /** Whether no other is at least as cheap and as good, and better in one. */
  onFrontier: { gain: boolean; reward: boolean };
  gain: Gain;
}

/** `ours` minus `theirs`, walk-forward on the rows that both answered. The intervals allow for the number of pairs. */
export interface Difference {
  ours: string;
  theirs: string;
  n: number;
  accuracy: Comparison;
  skill: Comparison | null;
}

/** comparison.json */
export interface RunComparison {
  formatVersion: number;
  /** The kind of task, whose protocol says which rows are compared. */
  stream: ChainPlan["stream"];
  commonRows: number;
  /** Why phases learned nothing. They are among the notices too, and are shown before all else. */
  shortfalls: string[];
  notices: string[];
  /** Null without validation rows. */
  ranking: Ranking | null;
  entrants: Entrant[];
  differences: Difference[];
}

const FLATTERED =
  "No validation rows rank these runs. If you take the best by these held-out results, its figure is flattered by that choice. " +
  "Set data.validation to have them ranked apart.";

const answersOf = ({ pairs }: Analysis): Row[] => pairs.flatMap(({ ours }) => ours);

function differencesOf(all: Analysis[], inference: IntervalOptions): Difference[] {
  const couples = all.flatMap((theirs, position) => all.slice(position + 1).map((ours) => ({ ours, theirs })));
  return couples.flatMap(({ ours, theirs }) => {
    const pairs = pairsOf(answersOf(ours), answersOf(theirs));
    if (pairs.length === 0) return [];
    const measures = measuresOf(pairs, { ...inference, tests: couples.length });
    const { balanced: _balanced, formatFree: _formatFree, labelled: _labelled, loss: _loss, ...accuracy } = measures;
    return {
      ours: ours.name,
      theirs: theirs.name,
      n: pairs.length,
      accuracy,
      skill: skillOf(measures),
    };
  });
}

function shortfallsOf(all: Analysis[]): string[] {
  return all.flatMap(({ name, gain }) => gain.shortfalls.map((note) => `In ${name}, ${note.replace(/^With/, "with")}`));
}

/** For a place that has already shown the shortfalls. */
export function otherNotices({ notices, shortfalls }: RunComparison): string[] {
  return notices.filter((notice) => !shortfalls.includes(notice));
}

function noticesOf(all: Analysis[], commonRows: number): string[] {
  const camps = (of: (analysis: Analysis) => unknown): string[] =>
    [...group(all, (analysis) => digest([of(analysis)])).values()].map((own) => listed(own.map(({ name }) => name)));
  const differ = (what: string, of: (analysis: Analysis) => unknown): string[] =>
    camps(of).length > 1 ? [`${what}: ${camps(of).join("; against ")}.`] : [];
  const sizes = listed(all.map(({ name, pairs }) => `${name} has ${counted(pairs.length, "row")}`));
  const unfinished = all.filter(({ gain }) => !gain.complete).map(({ name }) => name);
  return [
    ...(all.some(({ pairs }) => pairs.length > commonRows)
      ? [
          `These runs used different rows. For its verdict, ${sizes}, and all share ${commonRows}. Only those are compared. A row whose right answer differs between runs is not shared.`,
        ]
      : []),
    ...differ(
      "Their stateless models differ, so their gains have different baselines",
      ({ first }) => first.plan.baseline.digest,
    ),
    ...differ("They ask about different targets", ({ first }) => first.recipe.data.target ?? "direction"),
    ...differ("Their prompts differ", ({ first }) => first.recipe.prompt),
    ...differ("They ran on different hardware, so their device times don't compare", ({ first }) => first.hardware),
    ...all.flatMap(({ name, first }) =>
      first.phases.flatMap(({ record }) => (record?.decision?.refusal ? `In ${name}, ${record.decision.refusal}` : [])),
    ),
    ...shortfallsOf(all),
    ...all.flatMap(({ name, gain }) => {
      const collapsed = (gain.walkForward ?? gain.learned)?.periods.filter((period) => period.collapsed !== null) ?? [];
      return collapsed.length > 0
        ? `${name} has collapsed to one answer on ${listed(collapsed.map(({ evalSet }) => evalSet))}.`
        : [];
    }),
    ...(unfinished.length > 0 ? [`Not finished yet: ${listed(unfinished)}.`] : []),
  ];
}

export function comparisonOf(all: Analysis[]): RunComparison {
  const inference = { clusterBy: all.find(({ settings }) => settings.clusterBy !== "row")?.settings.clusterBy };
  const answered = group(
    all.flatMap(({ pairs }) => pairs),
    ({ row }) => rowKey(row),
  );
  const isCommon = (row: Row): boolean => answered.get(rowKey(row))?.length === all.length;
  const measured = all.map(({ name, gain, pairs, costs, settings }) => ({
    name,
    common: compareSkill(
      pairs.filter(({ row }) => isCommon(row)),
      { ...inference, tests: gain.verdict.variants },
    ),
    gains: isEarned(
      pairs.filter(({ row }) => isCommon(row)),
      { ...inference, tests: gain.verdict.variants },
    ),
    cost: totalCost(
      costs.filter(({ purpose }) => purpose !== "measuring"),
      settings.pricePerHour,
    ),
    gain,
  }));
  const leaders = (value: "gain" | "reward"): string[] =>
    paretoFrontier(
      measured.flatMap(({ name, common, cost }) =>
        common
          ? {
              name,
              cost: cost.deviceSeconds,
              value: value === "reward" && common.unit ? -common.reward : common[value],
            }
          : [],
      ),
    ).map(({ name }) => name);
  const ranking = rankingOf(all);
  const commonRows = [...answered.values()].filter(({ length }) => length === all.length).length;
  return {
    formatVersion: FORMAT_VERSION,
    stream: at(all, 0).first.plan.stream,
    commonRows,
    shortfalls: shortfallsOf(all),
    notices: [...(ranking ? [] : [FLATTERED]), ...noticesOf(all, commonRows)],
    ranking,
    entrants: measured.map(({ gain, ...own }) => ({
      ...own,
      onFrontier: { gain: leaders("gain").includes(own.name), reward: leaders("reward").includes(own.name) },
      gain,
    })),
    differences: differencesOf(all, inference),
  };
}

export function wordingOfAll({ entrants }: RunComparison): Wording {
  return wordingOf(at(entrants, 0).gain);
}
