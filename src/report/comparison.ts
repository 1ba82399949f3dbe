// Several experiments side by side.

import { group } from "d3-array";
import { omit } from "es-toolkit";
import type { ChainPlan } from "../core/plan.js";
import type { Wording } from "../gain/chain.js";
import { isEarned } from "../gain/measures/collapse.js";
import { pairsOf, rowKey } from "../gain/pairs.js";
import type { Row } from "../gain/prediction.js";
import { paretoFrontier } from "../gain/selection.js";
import { type Comparison, compareSkill, measuresOf, skillOf } from "../gain/stats/compare.js";
import type { IntervalOptions } from "../gain/stats/interval.js";
import { FORMAT_VERSION } from "../store/run/run-folder.js";
import { digest } from "../support/files/hash.js";
import { at } from "../support/lists.js";
import { counted, listed } from "../support/words.js";
import type { Analysis } from "./analysis.js";
import { type Cost, totalCost } from "./cost.js";
import { type Gain, judgedIn } from "./gain.js";
import { wordingOf } from "./measures.js";
import { type Ranking, rankingOf } from "./ranking.js";

interface Entrant {
  name: string;
  /** Walk-forward, on the rows that all entrants answered, in the verdict's measure. Null if there are none. */
  common: Comparison | null;
  /** Whether `common` is significantly above zero, and not only because a state has collapsed. */
  gains: boolean;
  /** The cost of learning and of answering walk-forward. */
  cost: Cost;
  /** Whether the entrant is on the Pareto frontier of each measure against tokens, which unlike time have no noise. */
  onFrontier: { gain: boolean; reward: boolean };
  gain: Gain;
}

/**
 * The run `ours` (the treatment) minus the run `theirs` (the control), on the verdict's rows that both answered. The
 * intervals are corrected for the number of such contrasts.
 */
interface Difference {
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

const SELECTION_BIAS_NOTICE =
  "No validation rows rank these runs. If you take the best by these held-out results, its figure is flattered by that choice. " +
  "Set data.validation to have them ranked apart.";

const answersOf = ({ pairs }: Analysis): Row[] => pairs.flatMap(({ treatment }) => treatment);

function differencesOf(analyses: Analysis[], options: IntervalOptions): Difference[] {
  const contrasts = analyses.flatMap((control, index) =>
    analyses.slice(index + 1).map((treatment) => ({ treatment, control })),
  );
  return contrasts.flatMap(({ treatment, control }) => {
    const pairs = pairsOf(answersOf(treatment), answersOf(control));
    if (pairs.length === 0) return [];
    const measures = measuresOf(pairs, { ...options, tests: contrasts.length });
    const accuracy = omit(measures, ["balanced", "formatFree", "labelled", "loss"]);
    return { ours: treatment.name, theirs: control.name, n: pairs.length, accuracy, skill: skillOf(measures) };
  });
}

function noticesOf(analyses: Analysis[], commonRows: number, shortfalls: string[]): string[] {
  function differ(what: string, keyOf: (analysis: Analysis) => unknown): string[] {
    const groups = [...group(analyses, (analysis) => digest([keyOf(analysis)])).values()];
    const names = groups.map((members) => listed(members.map(({ name }) => name)));
    return names.length > 1 ? [`${what}: ${names.join("; against ")}.`] : [];
  }
  const sizes = listed(analyses.map(({ name, pairs }) => `${name} has ${counted(pairs.length, "row")}`));
  const unfinished = analyses.filter(({ gain }) => !gain.complete).map(({ name }) => name);
  return [
    ...(analyses.some(({ pairs }) => pairs.length > commonRows)
      ? [
          `These runs used different rows. For its verdict, ${sizes}, and all share ${commonRows}. Only those are compared. A row whose right answer differs between runs is not shared.`,
        ]
      : []),
    ...differ(
      "Their stateless models differ, so their gains have different baselines",
      ({ first }) => first.plan.baseline.digest,
    ),
    ...differ("They ask about different targets", ({ first }) => first.recipe.data.target ?? "direction"),
    ...differ(
      "Some are scored on new text alone and others not (data.copiedText), so they share no rows",
      ({ gain }) => gain.copiedText !== undefined,
    ),
    ...differ("Their prompts differ", ({ first }) => first.recipe.prompt),
    ...differ("They ran on different hardware, so their device times don't compare", ({ first }) => first.hardware),
    ...analyses.flatMap(({ name, first }) =>
      first.phases.flatMap(({ record }) => (record?.decision?.refusal ? `In ${name}, ${record.decision.refusal}` : [])),
    ),
    ...shortfalls,
    ...analyses.flatMap(({ name, gain }) => {
      const collapsed = judgedIn(gain)?.periods.filter((period) => period.collapsed !== null) ?? [];
      return collapsed.length > 0
        ? `${name} has collapsed to one answer on ${listed(collapsed.map(({ evalSet }) => evalSet))}.`
        : [];
    }),
    ...(unfinished.length > 0 ? [`Not finished yet: ${listed(unfinished)}.`] : []),
  ];
}

export function comparisonOf(analyses: Analysis[]): RunComparison {
  const options = { clusterBy: analyses.find(({ settings }) => settings.clusterBy !== "row")?.settings.clusterBy };
  const allPairs = analyses.flatMap(({ pairs }) => pairs);
  const answered = group(allPairs, ({ row }) => rowKey(row));
  const measured = analyses.map(({ name, gain, pairs, costs, settings }) => {
    const shared = pairs.filter(({ row }) => answered.get(rowKey(row))?.length === analyses.length);
    const corrected = { ...options, tests: gain.verdict.variants };
    const costOfUse = costs.filter(({ purpose }) => purpose !== "measuring");
    const cost = totalCost(costOfUse, settings.pricePerHour);
    return { name, common: compareSkill(shared, corrected), gains: isEarned(shared, corrected), cost, gain };
  });
  function isOnFrontier(entrant: string, measure: "gain" | "reward"): boolean {
    const points = measured.flatMap(({ name, common, cost }) => {
      if (!common) return [];
      const value = measure === "reward" && common.unit ? -common.reward : common[measure];
      return { name, cost: cost.tokens, value };
    });
    return paretoFrontier(points).some(({ name }) => name === entrant);
  }
  const shortfalls = analyses.flatMap(({ name, gain }) =>
    gain.shortfalls.map((note) => `In ${name}, ${note.replace(/^With/, "with")}`),
  );
  const ranking = rankingOf(analyses);
  const commonRows = [...answered.values()].filter(({ length }) => length === analyses.length).length;
  return {
    formatVersion: FORMAT_VERSION,
    stream: at(analyses, 0).first.plan.stream,
    commonRows,
    shortfalls,
    notices: [...(ranking ? [] : [SELECTION_BIAS_NOTICE]), ...noticesOf(analyses, commonRows, shortfalls)],
    ranking,
    entrants: measured.map(({ gain, ...entrant }) => ({
      ...entrant,
      onFrontier: { gain: isOnFrontier(entrant.name, "gain"), reward: isOnFrontier(entrant.name, "reward") },
      gain,
    })),
    differences: differencesOf(analyses, options),
  };
}

export function wordingOfAll({ entrants }: RunComparison): Wording {
  return wordingOf(at(entrants, 0).gain);
}

export function isComparedByLoss({ entrants }: RunComparison): boolean {
  return entrants.some(({ common }) => common?.unit);
}
