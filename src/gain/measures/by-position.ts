// Where in a text a gain lies.

import { max } from "d3-array";
import { range } from "es-toolkit";
import type { Pair } from "../pairs.js";
import type { Row } from "../prediction.js";
import { type Comparison, compareSkill } from "../stats/compare.js";
import type { IntervalOptions } from "../stats/inference.js";

export interface StretchGain {
  /** The first and last target of the stretch, counted from 1. */
  from: number;
  to: number;
  /** The rows that reach it. */
  n: number;
  loss: Comparison | null;
}

/** Empty unless the rows have their loss in stretches, which are of `width` tokens. */
export function gainByPosition(pairs: Pair[], width: number | undefined, inference: IntervalOptions): StretchGain[] {
  if (!width) return [];
  return range(max(pairs, ({ row }) => row.lossByPosition?.length) ?? 0).map((stretch) => {
    const within = (row: Row): Row => ({ ...row, loss: row.lossByPosition?.[stretch] });
    const reaching = pairs
      .map(({ row, ours, theirs }) => ({ row: within(row), ours: ours.map(within), theirs: theirs.map(within) }))
      .filter(({ ours, theirs }) => [...ours, ...theirs].every(({ loss }) => loss !== undefined));
    return {
      from: stretch * width + 1,
      to: (stretch + 1) * width,
      n: reaching.length,
      loss: compareSkill(reaching, inference),
    };
  });
}
