// Each phase's result on each held-out set. The terminal, the page and charts/gain.csv all show these numbers.

import type { Cell } from "../core/up-fields.js";
import type { Pooled } from "../gain/measures/cells.js";
import { type Comparison, skillOf } from "../gain/stats/compare.js";
import { gainText, scoreText } from "../gain/stats/format.js";
import { sideOf } from "../gain/stats/interval.js";
import { count, informative } from "../support/words.js";
import type { Datum } from "./csv.js";
import { type Gain, judgedIn } from "./gain.js";
import { wordingOf } from "./measures.js";

/** Beyond this many sets, a phase's lines are those of its own period and the next. */
const MOST_SETS = 12;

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

/** Rows scored by loss have a table of their own, since their unit differs. Each table's first row is its header. */
export function cellTables(gain: Gain, control: Cell["control"]): string[][][] {
  const cells = shownCells(gain).filter(({ cell }) => cell.control === control);
  const missing = gain.phases.flatMap(({ name, unavailable }) =>
    control === "stateless" ? unavailable.map((evalSet) => [name, evalSet, "unavailable"]) : [],
  );
  const tables = [false, true].flatMap((byLoss) => {
    const rows = cells
      .filter(({ cell }) => Boolean(cell.loss) === byLoss)
      .map(({ phase, cell }) => {
        const skill = skillOf(cell);
        const scores = (["reward", "controlReward"] as const).map((side) =>
          skill ? scoreText(skill[side], skill) : "n/a",
        );
        const plain = cell.labelled ? `${cell.reward.toFixed(2)} against ${cell.controlReward.toFixed(2)}` : "";
        return [
          phase,
          cell.evalSet,
          cell.relation,
          count(cell.n),
          ...scores,
          marked(skill),
          plain,
          cell.collapsed === null ? "" : "collapsed",
        ];
      });
    const lead = ["phase", wordingOf(gain).period.toLowerCase(), "", "rows"];
    const header = [
      ...lead,
      byLoss ? "loss" : "score",
      control,
      byLoss ? "gain, in nats a token" : "gain",
      "plain accuracy",
      "",
    ];
    return rows.length > 0 ? [informative([header, ...rows])] : [];
  });
  tables[0]?.push(...missing);
  return tables;
}

/** The verdict's rows first, whole and then by period, and after them every cell. */
export function gainRows(gain: Gain): Datum[] {
  const judged = judgedIn(gain);
  const row = (rows: string, phase: string, evalSet: string, control: string, own: Pooled): Datum => {
    const skill = skillOf(own);
    const measure = own.loss ? "loss, in nats a token" : own.labelled ? "balanced accuracy" : "reward";
    const [low, high] = skill?.interval ?? [];
    return {
      rows,
      phase,
      evalSet,
      control,
      n: own.n,
      measure,
      score: skill?.reward,
      controlScore: skill?.controlReward,
      gain: skill?.gain,
      low,
      high,
    };
  };
  return [
    ...(judged ? [{ ...judged, control: "stateless" }, ...judged.controls] : []).map((own) =>
      row("verdict", "", "", own.control, own),
    ),
    ...(judged?.periods ?? []).map((own) => row("verdict", own.phase, own.evalSet, "stateless", own)),
    ...gain.phases.flatMap(({ name, cells }) =>
      cells.map((own) => row(own.relation, name, own.evalSet, own.control, own)),
    ),
  ];
}
