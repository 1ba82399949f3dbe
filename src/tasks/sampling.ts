import { draw } from "../support/random.js";

/** Keeps the rows with the lowest hash, in their order, so that adding rows displaces few. */
export function capped<Row extends { id: string }>(rows: Row[], cap: number | undefined, seed: number): Row[] {
  if (cap === undefined || rows.length <= cap) return rows;
  const ranks = Float64Array.from(rows, ({ id }) => draw(seed, "cap", id));
  const lastKept = Number(ranks.toSorted()[cap - 1]);
  return rows.filter((_, index) => Number(ranks[index]) <= lastKept);
}

/** A row's side depends on the seed and its id alone, so adding rows moves no other. */
export function isHeldOut(id: string, share: number, seed: number): boolean {
  return draw(seed, "side", id) < share;
}

/** Whether a row of the training side is set aside. This too depends on the seed and its id alone. */
export function isValidation(id: string, share: number | undefined, seed: number): boolean {
  return share !== undefined && draw(seed, "validation", id) < share;
}

export function sideOf(
  id: string,
  { heldOut, validation }: { heldOut: number; validation?: number | undefined },
  seed: number,
): "train" | "validation" | "heldOut" {
  if (isHeldOut(id, heldOut, seed)) return "heldOut";
  return isValidation(id, validation, seed) ? "validation" : "train";
}
