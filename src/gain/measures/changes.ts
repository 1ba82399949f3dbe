// How scores change along a chain: from one state to the next, and from one period to the next.

import { mean } from "es-toolkit";
import { type Chain, type Drift, relationOf } from "../chain.js";
import { against, byPeriod, ofArm, type Pair, pairsOf } from "../pairs.js";
import { formatFreeReward, type Row } from "../prediction.js";
import { type Comparison, compareSkill } from "../stats/compare.js";
import {
  adjustedWaldEstimate,
  confidenceInterval,
  type IntervalOptions,
  type Sample,
  sideOf,
  weightedMean,
} from "../stats/interval.js";
import { hasLoss } from "../stats/loss.js";
import { samplesOf, stratify } from "../stats/strata.js";
import { isEarned } from "./collapse.js";

export interface Added extends Comparison {
  /** Whether the interval is above zero, and not only because the state has collapsed. */
  helped: boolean;
}

/** The latest state on a stage, against the state that had just learned it. */
export interface Retained extends Comparison {
  evalSet: string;
}

/** Each phase against the state before it, on all held-out rows but the probes'. Corrected for the number of phases. */
export function addedByPhase(
  { phases, timeline }: Chain,
  options: IntervalOptions,
  tests = phases.length,
): (Added | null)[] {
  const periods = new Set(timeline);
  const corrected = { ...options, tests };
  return phases.map(({ period, heldOut }, position) => {
    const before = phases[position - 1];
    // The phase's training filings may repeat what was new in an earlier period.
    const mayBeCopied = ({ split, evalSet }: Row) => split && relationOf(evalSet, period, timeline) === "past";
    const pairs = pairsOf(
      ofArm(heldOut, "stateful").filter((row) => periods.has(row.evalSet) && !mayBeCopied(row)),
      before ? ofArm(before.heldOut, "stateful") : ofArm(heldOut, "stateless"),
    );
    const skill = compareSkill(pairs, corrected);
    return skill && { ...skill, helped: sideOf(skill.interval) > 0 && isEarned(pairs, corrected) };
  });
}

/** For each stage but the latest. The intervals are corrected for the number of stages. */
export function retainedStages({ phases, timeline }: Chain, options: IntervalOptions): Retained[] {
  const last = phases.at(-1);
  const stageEnds = timeline
    .flatMap((stage) => phases.findLast(({ period }) => period === stage) ?? [])
    .filter((phase) => phase !== last);
  const corrected = { ...options, tests: stageEnds.length };
  return stageEnds.flatMap(({ period, heldOut }) => {
    const onStage = (rows: Row[] = []): Row[] => ofArm(rows, "stateful").filter(({ evalSet }) => evalSet === period);
    const skill = compareSkill(pairsOf(onStage(last?.heldOut), onStage(heldOut)), corrected);
    return skill ? { evalSet: period, ...skill } : [];
  });
}

/** Rewards are rescaled to [−1, 1] and their weights halved, which gives the Agresti-Caffo interval. */
function rescaled(pairs: Pair[], sign: number, options: IntervalOptions): Sample[] {
  // The texts of two periods aren't equally hard, so their losses don't compare.
  const strata = stratify(hasLoss(pairs) ? [] : pairs, true);
  for (const stratum of strata) stratum.weight *= sign / 2;
  return samplesOf(strata, ({ treatment }) => 2 * mean(treatment.map(formatFreeReward)) - 1, options);
}

/** Each state on the periods that it answers walk-forward, against the period that it was trained on. */
export function driftsOf({ phases }: Chain, options: IntervalOptions): Drift[] {
  const contrasts = phases.flatMap(({ name, period, heldOut, forward }) => {
    const current = rescaled(byPeriod(against("stateless", heldOut)).get(period) ?? [], -1, options);
    return [...byPeriod(against("stateless", forward))].flatMap(([evalSet, pairs]) => {
      const later = rescaled(pairs, 1, options);
      return current.length > 0 && later.length > 0 ? { phase: name, period, evalSet, current, later } : [];
    });
  });
  return contrasts.map(({ current, later, ...names }) => ({
    ...names,
    before: 0.5 - weightedMean(current),
    after: 0.5 + weightedMean(later),
    interval: confidenceInterval(adjustedWaldEstimate([...current, ...later]), contrasts.length * (options.tests ?? 1)),
  }));
}
