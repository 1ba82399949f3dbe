// Matched pairs: the rows that both a treatment and a control answered.

import { at, grouped } from "../support/lists.js";
import { dateOf } from "./filing-columns.js";
import type { Arm, Row } from "./prediction.js";

export interface Pair {
  /** For the fields that both sides share, such as the label. */
  row: Row;
  /** Each side has one prediction for each of its runs, in the same order in every pair. */
  treatment: Row[];
  control: Row[];
}

export type Side = "treatment" | "control";

/** A loss on new text is never paired with another run's loss on the whole text. */
export function rowKey({ evalSet, id, label, split }: Row): string {
  return `${split ? "new " : ""}${evalSet} ${id.length} ${id}${label}`;
}

function runsIn(rows: readonly Row[]): number {
  return new Set(rows.map(({ run }) => run)).size;
}

/** Pairs the rows that every run of both sides answered. */
export function pairsOf(treatmentRows: readonly Row[], controlRows: readonly Row[]): Pair[] {
  const controlByKey = grouped(controlRows, rowKey);
  const treatmentRuns = runsIn(treatmentRows);
  const controlRuns = runsIn(controlRows);
  const pairs: Pair[] = [];
  for (const [key, treatment] of grouped(treatmentRows, rowKey)) {
    const control = controlByKey.get(key);
    if (treatment.length === treatmentRuns && control?.length === controlRuns)
      pairs.push({ row: at(treatment, 0), treatment, control });
  }
  return pairs;
}

export function ofArm(rows: readonly Row[], arm: Arm): Row[] {
  return rows.filter((row) => row.arm === arm);
}

/** A report pairs each phase's rows many times, and never changes the rows or the pairs. */
const pairCache = new WeakMap<readonly Row[], Partial<Record<Arm, Pair[]>>>();

/** Pairs the stateful arm, as the treatment, with the named control. */
export function against(control: Arm, rows: readonly Row[]): Pair[] {
  const cached = pairCache.get(rows) ?? {};
  pairCache.set(rows, cached);
  if (!cached[control]) {
    const controlRows = ofArm(rows, control);
    cached[control] = controlRows.length > 0 ? pairsOf(ofArm(rows, "stateful"), controlRows) : [];
  }
  return cached[control];
}

export function byPeriod(pairs: readonly Pair[]): Map<string, Pair[]> {
  return grouped(pairs, ({ row }) => row.evalSet);
}

export function isDated(pairs: readonly Pair[]): boolean {
  return pairs.some(({ row }) => dateOf(row) !== null);
}
