// How scores change along a chain: from one state to the next, and from one period to the next.

import { mean } from "es-toolkit";
import { type Chain, type Drift, type PhaseRows, relationOf } from "../chain.js";
import { against, byPeriod, ofArm, type Pair, pairsOf } from "../pairs.js";
import { type Control, formatFreeReward, type Row } from "../prediction.js";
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

/** The latest state on a period or stage, against the state that had just learned it. */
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

/** A phase's state against one control, on all its held-out rows. */
export interface AgainstControl extends Comparison {
  phase: string;
}

/** For each phase that the control answers for, without the probes. Corrected for the number of those phases. */
export function gainsOver(control: Control, { phases, timeline }: Chain, options: IntervalOptions): AgainstControl[] {
  const periods = new Set(timeline);
  const answered = phases.filter(({ heldOut }) => against(control, heldOut).length > 0);
  return answered.flatMap(({ name: phase, heldOut }) => {
    const pairs = against(control, heldOut).filter(({ row }) => periods.has(row.evalSet));
    const skill = compareSkill(pairs, { ...options, tests: answered.length });
    return skill ? { phase, ...skill } : [];
  });
}

function changeOn(evalSet: string, later: PhaseRows, earlier: PhaseRows, options: IntervalOptions): Comparison | null {
  const rowsOf = ({ heldOut }: PhaseRows): Row[] => ofArm(heldOut, "stateful").filter((row) => row.evalSet === evalSet);
  return compareSkill(pairsOf(rowsOf(later), rowsOf(earlier)), options);
}

/** For each period but the latest. The intervals are corrected for the number of periods. */
export function retainedStages({ phases, timeline }: Chain, options: IntervalOptions): Retained[] {
  const last = phases.at(-1);
  const stageEnds = timeline
    .flatMap((stage) => phases.findLast(({ period }) => period === stage) ?? [])
    .filter((phase) => phase !== last);
  const corrected = { ...options, tests: stageEnds.length };
  return stageEnds.flatMap((stageEnd) => {
    const skill = last && changeOn(stageEnd.period, last, stageEnd, corrected);
    return skill ? { evalSet: stageEnd.period, ...skill } : [];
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
  const contrasts = phases.flatMap((state) => {
    const current = rescaled(byPeriod(against("stateless", state.heldOut)).get(state.period) ?? [], -1, options);
    return [...byPeriod(against("stateless", state.forward))].flatMap(([evalSet, pairs]) => {
      const later = rescaled(pairs, 1, options);
      return current.length > 0 && later.length > 0 ? { state, evalSet, current, later } : [];
    });
  });
  const tests = contrasts.length * (options.tests ?? 1);
  return contrasts.map(({ state, evalSet, current, later }) => {
    const learner = phases.findLast(({ period }) => period === evalSet);
    const recovery = learner && changeOn(evalSet, learner, state, { ...options, tests });
    return {
      phase: state.name,
      period: state.period,
      evalSet,
      before: 0.5 - weightedMean(current),
      after: 0.5 + weightedMean(later),
      interval: confidenceInterval(adjustedWaldEstimate([...current, ...later]), tests),
      ...(recovery && { recovery: { phase: learner.name, ...recovery } }),
    };
  });
}
