import { at } from "../support/lists.js";
import { draw } from "../support/random.js";

/** Keeps those with the lowest hash, so that adding rows displaces few. */
export function capped<Row extends { id: string }>(examples: Row[], cap: number | undefined, seed: number): Row[] {
  if (cap === undefined || examples.length <= cap) return examples;
  const ranked = examples.map((example) => ({ example, rank: draw(seed, "cap", example.id) }));
  const lastKept = at(
    ranked.map(({ rank }) => rank).sort((a, b) => a - b),
    cap - 1,
  );
  return ranked.filter(({ rank }) => rank <= lastKept).map(({ example }) => example);
}

/** A row's side depends on the seed and its own id alone, so adding rows moves no other. */
export function isHeldOut(id: string, share: number, seed: number): boolean {
  return draw(seed, "side", id) < share;
}

/** Likewise for the rows of the training side that are set aside. */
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
