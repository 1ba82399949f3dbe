// Each phase's result on each held-out set. The terminal, the page and charts/gain.csv all show these numbers.

import type { Cell } from "../core/up-fields.js";
import type { Pooled } from "../gain/measures/cells.js";
import { type Comparison, skillOf } from "../gain/stats/compare.js";
import { gainText, scoreText } from "../gain/stats/format.js";
import { sideOf } from "../gain/stats/interval.js";
import { count, informative } from "../support/words.js";
import { type Datum, flat } from "./csv.js";
import { type Gain, judgedIn } from "./gain.js";
import { wordingOf } from "./measures.js";

/** Beyond this many sets, a phase's lines are only those of its period and the next. */
const MOST_SETS = 12;

/** The gain and its interval, with a star if it is significant. */
export function marked(comparison: Comparison | null): string {
  if (!comparison) return "n/a";
  return gainText(comparison) + (sideOf(comparison.interval) === 0 ? "" : "*");
}

export function isAbridged({ phases }: Gain): boolean {
  return phases.some(({ cells }) => cells.filter(({ control }) => control === "stateless").length > MOST_SETS);
}

export function shownCells(gain: Gain): { phase: string; cell: Cell }[] {
  const abridged = isAbridged(gain);
  return gain.phases.flatMap(({ name: phase, cells }) => {
    const next = cells.find(({ relation }) => relation === "future")?.evalSet;
    const isNear = ({ relation, evalSet }: Cell): boolean =>
      relation === "current" || relation === "probe" || evalSet === next;
    return (abridged ? cells.filter(isNear) : cells).map((cell) => ({ phase, cell }));
  });
}

export function gainHeader(isLoss: boolean): string {
  return isLoss ? "gain, in nats a token" : "gain";
}

/** The treatment's score, the control's score and the gain, as three cells. */
export function scoreCells(skill: Comparison | null): string[] {
  if (!skill) return ["n/a", "n/a", "n/a"];
  return [scoreText(skill.reward, skill), scoreText(skill.controlReward, skill), marked(skill)];
}

function cellRow({ phase, cell }: { phase: string; cell: Cell }): string[] {
  const plain = cell.labelled ? `${cell.reward.toFixed(2)} against ${cell.controlReward.toFixed(2)}` : "";
  const collapse = cell.collapsed === null ? "" : "collapsed";
  return [phase, cell.evalSet, cell.relation, count(cell.n), ...scoreCells(skillOf(cell)), plain, collapse];
}

/** Rows scored by loss have a separate table, since their unit differs. Each table's first row is its header. */
export function cellTables(gain: Gain, control: Cell["control"]): string[][][] {
  const cells = shownCells(gain).filter(({ cell }) => cell.control === control);
  const missing = gain.phases.flatMap(({ name, unavailable }) =>
    control === "stateless" ? unavailable.map((evalSet) => [name, evalSet, "unavailable"]) : [],
  );
  const lead = ["phase", wordingOf(gain).period.toLowerCase(), "", "rows"];
  const tables = [false, true].flatMap((byLoss) => {
    const rows = cells.filter(({ cell }) => Boolean(cell.loss) === byLoss).map(cellRow);
    const header = [...lead, byLoss ? "loss" : "score", control, gainHeader(byLoss), "plain accuracy", ""];
    return rows.length > 0 ? [informative([header, ...rows])] : [];
  });
  tables[0]?.push(...missing);
  return tables;
}

/** The result on the verdict's rows against each control that answers them, the stateless model first. */
export function verdictByControl(gain: Gain): (Pooled & { control: string })[] {
  const judged = judgedIn(gain);
  return judged ? [{ ...judged, control: "stateless" }, ...judged.controls] : [];
}

/** The verdict's rows first, whole and then by period, and after them every cell. */
export function gainRows(gain: Gain): Datum[] {
  const row = (rows: string, phase: string, evalSet: string, control: string, result: Pooled): Datum => {
    const { reward: score, controlReward: controlScore, gain, low, high } = flat(skillOf(result));
    const measure = result.loss ? "loss, in nats a token" : result.labelled ? "balanced accuracy" : "reward";
    return { rows, phase, evalSet, control, n: result.n, measure, score, controlScore, gain, low, high };
  };
  return [
    ...verdictByControl(gain).map((result) => row("verdict", "", "", result.control, result)),
    ...(judgedIn(gain)?.periods ?? []).map((period) =>
      row("verdict", period.phase, period.evalSet, "stateless", period),
    ),
    ...gain.phases.flatMap(({ name, cells }) =>
      cells.map((cell) => row(cell.relation, name, cell.evalSet, cell.control, cell)),
    ),
  ];
}
