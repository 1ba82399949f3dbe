// Results as text for a terminal.

import { maxBy } from "es-toolkit";
import { CONTROLS } from "../evaluate/controls/registry.js";
import { skillOf } from "../gain/stats/compare.js";
import { sideOf } from "../gain/stats/interval.js";
import { at } from "../support/lists.js";
import { count, duration, informative, table } from "../support/words.js";
import { BY_POSITION, byPositionRows } from "./by-position.js";
import { cellTables, gainHeader, isAbridged, marked, scoreCells, verdictByControl } from "./cell-table.js";
import { candidateRows } from "./choices.js";
import { isComparedByLoss, type RunComparison, wordingOfAll } from "./comparison.js";
import { type Agents, failureRows, lastStatesOf, PASS_RATES, passRateRows } from "./episodes.js";
import { type Gain, judgedIn } from "./gain.js";
import { wordingOf } from "./measures.js";
import { rankingRows } from "./ranking.js";
import { comparisonSummaryOf } from "./summary/comparison.js";
import { notesBeyond, summaryOf } from "./summary/run.js";
import { type Summary, summaryText } from "./summary/summary.js";

const MOST_PAIRS = 10;

/** The verdict's rows against each control that answers them. Empty if only the stateless model does. */
export function controlRows(gain: Gain): string[][] {
  const judged = judgedIn(gain);
  if (!judged?.controls.length || !skillOf(judged)) return [];
  const rows = verdictByControl(gain)
    .filter(skillOf)
    .map((result) => [result.control, count(result.n), ...scoreCells(skillOf(result))]);
  return [["against", "rows", "chain", "control", gainHeader(Boolean(judged.loss))], ...rows];
}

/** Nothing, if there are no rows. */
function titled(title: string, rows: string[][]): string[] {
  return rows.length > 0 ? [`${title}\n${table(rows)}`] : [];
}

function episodeTables(agents: Agents): string[] {
  const rates = passRateRows(agents);
  return rates.length > 0 ? [...titled(PASS_RATES, rates), ...titled("Why episodes fail", failureRows(agents))] : [];
}

/** The summary comes last, where a terminal's reader begins, but phases that learned nothing come first. */
export function gainTable(gain: Gain, summary: Summary = summaryOf(gain)): string {
  const { rows, skill, caveat } = wordingOf(gain);
  const sections = CONTROLS.flatMap(({ name: control }) => {
    const tables = cellTables(gain, control).map(table);
    return tables.length > 0 ? `Gain against ${control}, on held-out rows\n${tables.join("\n\n")}` : [];
  });
  const legend = [
    "In brackets are 95% intervals. A star marks one that leaves out zero, as one in twenty does by chance.",
    ...(caveat ? [`A phase has trained on other filings of its current period, so that gain is ${caveat}.`] : []),
    ...(isAbridged(gain) ? ["Each phase's own period and the next are shown. charts/gain.csv has them all."] : []),
    ...notesBeyond(summary, gain),
  ];
  return [
    ...gain.shortfalls,
    ...titled("Choices", candidateRows(gain.phases)),
    ...sections,
    ...titled(`${rows}. ${skill}`, controlRows(gain)),
    ...titled(BY_POSITION, byPositionRows([{ name: "gain", gain }])),
    ...episodeTables(gain.phases),
    legend.map((note) => `- ${note}`).join("\n"),
    summaryText(summary),
  ].join("\n\n");
}

export function entrantRows(comparison: RunComparison): string[][] {
  const isLoss = isComparedByLoss(comparison);
  const hasSeeds = comparison.entrants.some(({ gain }) => gain.runs > 1);
  return informative([
    ["run", "seeds", isLoss ? "loss" : "score", "stateless", gainHeader(isLoss), "tokens", "device time", "money"],
    ...comparison.entrants.map(({ name, common, cost, gain }) => {
      const costs = [count(cost.tokens), duration(cost.deviceSeconds), cost.money?.toFixed(2) ?? ""];
      return [name, hasSeeds ? String(gain.runs) : "", ...scoreCells(common), ...costs];
    }),
  ]);
}

export function differenceRows(differences: RunComparison["differences"]): string[][] {
  const isLoss = differences.some(({ skill }) => skill?.unit);
  return [
    ["run", "against", "rows", gainHeader(isLoss), "reading"],
    ...differences.map(({ ours: treatment, theirs: control, n, skill }) => {
      const readings = [`${control} is ahead`, "may be noise", `${treatment} is ahead`];
      return [treatment, control, count(n), marked(skill), skill ? at(readings, sideOf(skill.interval) + 1) : ""];
    }),
  ];
}

/** Pairs grow with the square of the runs, and would push all else off the screen. */
function differenceTable({ entrants, differences }: RunComparison): string[] {
  const leader = maxBy(entrants, ({ common }) => common?.gain ?? -Infinity)?.name;
  const isLong = differences.length > MOST_PAIRS;
  const shown = differences.filter((pair) => !isLong || pair.ours === leader || pair.theirs === leader);
  const title = isLong ? "The leader and each other run. The report has all the pairs" : "One run against another";
  return shown.length > 0 ? titled(title, differenceRows(shown)) : [];
}

export function comparisonTable(comparison: RunComparison): string {
  const { rows, skill } = wordingOfAll(comparison);
  return [
    ...comparison.shortfalls,
    ...titled("On validation rows", comparison.ranking ? rankingRows(comparison.ranking) : []),
    `${rows}, on ${count(comparison.commonRows)} shared rows. ${skill}\n${table(entrantRows(comparison))}`,
    ...titled(BY_POSITION, byPositionRows(comparison.entrants)),
    ...episodeTables(lastStatesOf(comparison.entrants)),
    ...differenceTable(comparison),
    "In brackets are 95% intervals, which allow for the number of runs or pairs. A star marks one that leaves out zero.",
    summaryText(comparisonSummaryOf(comparison)),
  ].join("\n\n");
}
