// Gain along an axis: the online order (gain@t), the position in a text, and the steps of a phase.

import { group, max } from "d3-array";
import { meanBy, range } from "es-toolkit";
import type { Chain, PhaseRows } from "../chain.js";
import { against, byPeriod, ofArm, type Pair, pairsOf } from "../pairs.js";
import { plainReward, type Row } from "../prediction.js";
import { type Comparison, compareSkill, type Measures, measuresOf } from "../stats/compare.js";
import type { IntervalOptions } from "../stats/interval.js";
import { hasLoss, negatedLoss } from "../stats/loss.js";
import { type Pooled, pooled } from "./cells.js";

export interface OnlineGain extends Pooled {
  /** The stateful reward minus the stateless one, or the loss saved, on each row in turn. */
  gainAt: number[];
}

/** The online rows, in the order in which they were answered. */
export function onlinePairs({ phases }: Chain): Pair[] {
  return phases.flatMap(({ online }) => against("stateless", online));
}

export function onlineGain(chain: Chain, options: IntervalOptions): OnlineGain | null {
  const pairs = onlinePairs(chain);
  const scoreOf = hasLoss(pairs) ? negatedLoss : plainReward;
  const gainAt = pairs.map(({ treatment, control }) => meanBy(treatment, scoreOf) - meanBy(control, scoreOf));
  return pairs.length > 0 ? { ...pooled(pairs, options), gainAt } : null;
}

export interface StretchGain {
  /** The first and last target of the stretch, counted from 1. */
  from: number;
  to: number;
  /** The rows that reach the stretch. */
  n: number;
  loss: Comparison | null;
}

/** Empty unless the rows have their loss in stretches, which are of `width` tokens. */
export function gainByPosition(pairs: Pair[], width: number | undefined, options: IntervalOptions): StretchGain[] {
  if (!width) return [];
  return range(max(pairs, ({ row }) => row.lossByPosition?.length) ?? 0).map((stretch) => {
    const within = (row: Row): Row => ({ ...row, loss: row.lossByPosition?.[stretch] ?? undefined });
    const reaching = pairs
      .map(({ row, treatment, control }) => ({
        row: within(row),
        treatment: treatment.map(within),
        control: control.map(within),
      }))
      .filter(({ treatment, control }) => [...treatment, ...control].every(({ loss }) => loss !== undefined));
    const loss = compareSkill(reaching, options);
    return { from: stretch * width + 1, to: (stretch + 1) * width, n: reaching.length, loss };
  });
}

export interface StepGain extends Measures {
  step: number;
  evalSet: string;
  n: number;
}

/** The gain over the stateless model at each evaluated step of a phase. */
export function stepGains({ within, heldOut }: PhaseRows, options: IntervalOptions): StepGain[] {
  const stateless = ofArm(heldOut, "stateless");
  return [...group(within, ({ step }) => step)].flatMap(([step, rows]) =>
    [...byPeriod(pairsOf(rows, stateless))].map(([evalSet, pairs]) => ({
      step,
      evalSet,
      n: pairs.length,
      ...measuresOf(pairs, options),
    })),
  );
}
