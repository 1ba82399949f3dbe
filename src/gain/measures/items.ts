// Where a filing's items vote: how often each answers, and how well.
import { group } from "d3-array";
import { sumBy } from "es-toolkit";
import { against } from "../pairs.js";
import type { Row } from "../prediction.js";

export interface ItemUse {
  item: string;
  /** Filings that have the item. */
  n: number;
  /** The share of those filings on which the item gave a label, for the chain and for the stateless model. */
  use: number;
  controlUse: number;
  /** `use / controlUse`. Null if the stateless model never uses the item. */
  relativeUse: number | null;
  /** Over the labels that the item gave. */
  accuracy: number | null;
  controlAccuracy: number | null;
}

const ratio = (part: number, whole: number): number | null => (whole > 0 ? part / whole : null);

function votesByItem(rows: Row[]) {
  const votes = rows.flatMap(({ items = [] }) => items);
  return group(votes, ({ item }) => item);
}

function useOf(votes: Row["items"] = []) {
  const used = sumBy(votes, (vote) => vote.used);
  const right = sumBy(votes, (vote) => vote.right);
  return { use: used / votes.length, accuracy: ratio(right, used) };
}

export function itemUses(rows: readonly Row[]): ItemUse[] {
  const pairs = against("stateless", rows);
  const treatment = votesByItem(pairs.flatMap((pair) => pair.treatment));
  const control = votesByItem(pairs.flatMap((pair) => pair.control));
  return [...votesByItem(pairs.map(({ row }) => row))].map(([item, { length: n }]) => {
    const { use, accuracy } = useOf(treatment.get(item));
    const { use: controlUse, accuracy: controlAccuracy } = useOf(control.get(item));
    return { item, n, use, controlUse, relativeUse: ratio(use, controlUse), accuracy, controlAccuracy };
  });
}
