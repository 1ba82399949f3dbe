// Maximum likelihood on each row's target tokens.

import { sum } from "es-toolkit";
import { type TokenRow, targetsOf } from "../core/rows.js";
import type { TrainingRow } from "../engines/contract.js";
import { at } from "../support/lists.js";
import type { StepContext, StepOutcome } from "./method.js";

/** Asks for the tokens at `indexes`, each with the same weight. */
export function targeting(tokens: Int32Array, indexes: number[], weight: number): TrainingRow {
  const targets = {
    positions: Int32Array.from(indexes, (index) => index - 1),
    tokens: Int32Array.from(indexes, (index) => at(tokens, index)),
    weights: new Float32Array(indexes.length).fill(weight),
  };
  // Nothing is predicted from the last token, so it needn't be read.
  return { tokens: tokens.subarray(0, -1), targets };
}

/** Target tokens weigh the same but for their row's own weight, so no way of splitting the batch can change its gradient. */
export function weighted(batch: TokenRow[]): TrainingRow[] {
  const isWhole = (row: TokenRow): boolean => row.firstTarget === 1 && !row.skipped;
  const weight = 1 / sum(batch.map((row) => (isWhole(row) ? row.tokens.length - 1 : targetsOf(row).length)));
  return batch.map((row) => {
    const own = weight * (row.weight ?? 1);
    return isWhole(row) ? { tokens: row.tokens, nextTokenWeight: own } : targeting(row.tokens, targetsOf(row), own);
  });
}

export function imitate({ batch }: Pick<StepContext, "batch">): StepOutcome {
  return { rows: weighted(batch.flatMap(({ rows }) => rows)) };
}
