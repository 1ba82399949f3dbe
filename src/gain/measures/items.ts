// Where a filing's items vote: how often each answers, and how well.
import { group } from "d3-array";
import { sum } from "es-toolkit";
import { against } from "../pairs.js";
import type { Row } from "../prediction.js";

export interface ItemUse {
  item: string;
  /** Filings that have it. */
  n: number;
  /** The share of them on which it gave a label, for the chain and for the stateless model. */
  use: number;
  controlUse: number;
  /** The first over the second. Null if the stateless model never uses it. */
  relativeUse: number | null;
  /** Of the labels that it gave. */
  accuracy: number | null;
  controlAccuracy: number | null;
}

const ratio = (part: number, whole: number): number | null => (whole > 0 ? part / whole : null);

export function itemUses(rows: readonly Row[]): ItemUse[] {
  const pairs = against("stateless", rows);
  const byItem = (sides: Row[]) =>
    group(
      sides.flatMap(({ items = [] }) => items),
      ({ item }) => item,
    );
  const [ours, theirs] = [byItem(pairs.flatMap((pair) => pair.ours)), byItem(pairs.flatMap((pair) => pair.theirs))];
  const measure = (answers: NonNullable<Row["items"]> = []) => {
    const used = sum(answers.map((own) => own.used));
    return { use: used / answers.length, accuracy: ratio(sum(answers.map((own) => own.right)), used) };
  };
  return [...byItem(pairs.map(({ row }) => row))].map(([item, { length: n }]) => {
    const [{ use, accuracy }, control] = [measure(ours.get(item)), measure(theirs.get(item))];
    return {
      item,
      n,
      use,
      controlUse: control.use,
      relativeUse: ratio(use, control.use),
      accuracy,
      controlAccuracy: control.accuracy,
    };
  });
}
