// Rows that two sides both answered.

import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { at } from "../support/lists.js";
import { dateOf } from "./filing-columns.js";
import type { Arm, Row } from "./prediction.js";

export interface Pair {
  /** For what is the same on both sides, such as the label. */
  row: Row;
  /** Each side's predictions, one for each of its runs, in the same order in every pair. */
  ours: Row[];
  theirs: Row[];
}

export function rowKey({ evalSet, id, label }: Row): string {
  return JSON.stringify([evalSet, id, label]);
}

function answeredByEveryRun(rows: readonly Row[]): Map<string, Row[]> {
  const runs = uniq(rows.map(({ run }) => run)).length;
  return new Map([...group(rows, rowKey)].filter(([, own]) => own.length === runs));
}

export function pairsOf(ours: readonly Row[], theirs: readonly Row[]): Pair[] {
  const partners = answeredByEveryRun(theirs);
  return [...answeredByEveryRun(ours)].flatMap(([key, own]) => {
    const other = partners.get(key);
    return other ? { row: at(own, 0), ours: own, theirs: other } : [];
  });
}

export function ofArm<Own extends Row>(rows: readonly Own[], arm: Arm): Own[] {
  return rows.filter((row) => row.arm === arm);
}

export function against(control: Arm, rows: readonly Row[]): Pair[] {
  return pairsOf(ofArm(rows, "stateful"), ofArm(rows, control));
}

export function byPeriod(pairs: readonly Pair[]): Map<string, Pair[]> {
  return group(pairs, ({ row }) => row.evalSet);
}

export function isDated(pairs: readonly Pair[]): boolean {
  return pairs.some(({ row }) => dateOf(row) !== null);
}
