// Maximum likelihood on each row's target tokens.

import { pick, sum } from "es-toolkit";
import { type TokenRow, targetsOf } from "../../core/rows.js";
import type { TrainingRow } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import type { Outcome, StepContext } from "../method.js";

export type TargetedRow = Extract<TrainingRow, { targets: object }>;

/** Asks for the tokens at `indexes`, each with the same weight. */
export function targeting(tokens: Int32Array, indexes: number[], weight: number): TargetedRow {
  const targets = {
    positions: Int32Array.from(indexes, (index) => index - 1),
    tokens: Int32Array.from(indexes, (index) => at(tokens, index)),
    weights: new Float32Array(indexes.length).fill(weight),
  };
  // Nothing is predicted from the last token, so it needn't be read.
  return { tokens: tokens.subarray(0, -1), targets };
}

function isWhole(row: TokenRow): boolean {
  return row.firstTarget === 1 && !row.skipped;
}

export function countTargets(batch: TokenRow[]): number {
  return sum(batch.map((row) => (isWhole(row) ? row.tokens.length - 1 : targetsOf(row).length)));
}

/** Target tokens weigh the same but for their row's weight, so no way of splitting the batch can change its gradient. */
export function weighted(batch: TokenRow[], weight = 1 / countTargets(batch)): TrainingRow[] {
  return batch.map((row) => {
    const tokenWeight = weight * (row.weight ?? 1);
    const asked = isWhole(row)
      ? { tokens: row.tokens, nextTokenWeight: tokenWeight }
      : targeting(row.tokens, targetsOf(row), tokenWeight);
    return { ...asked, ...pick(row, ["earlier", "fresh"]) };
  });
}

export function imitate({ batch }: Pick<StepContext, "batch">): Outcome {
  return { rows: weighted(batch.flatMap(({ rows }) => rows)) };
}
