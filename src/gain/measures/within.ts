// Gain while a phase trains.
import { group } from "d3-array";
import type { PhaseRows } from "../chain.js";
import { byPeriod, ofArm, pairsOf } from "../pairs.js";
import { type Measures, measuresOf } from "../stats/compare.js";
import type { IntervalOptions } from "../stats/inference.js";

export interface StepGain extends Measures {
  step: number;
  evalSet: string;
  n: number;
}

/** Against the stateless model. */
export function stepGains({ within, heldOut }: PhaseRows, inference: IntervalOptions): StepGain[] {
  const stateless = ofArm(heldOut, "stateless");
  return [...group(within, ({ step }) => step)].flatMap(([step, rows]) =>
    [...byPeriod(pairsOf(rows, stateless))].map(([evalSet, pairs]) => ({
      step,
      evalSet,
      n: pairs.length,
      ...measuresOf(pairs, inference),
    })),
  );
}
