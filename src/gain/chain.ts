// All that the statistics know of a chain.
import type { Prediction, Row } from "./prediction.js";

export interface PhaseRows {
  name: string;
  period: string;
  /** The commoner label among its period's training rows. Null for a stage, or a checkpoint trained elsewhere. */
  majority: Prediction["label"] | null;
  heldOut: Row[];
  /**
   * Its part of the rows that the verdict rests on: of filings, the later periods for which it is the latest state, and
   * of stages, the last phase's held-out rows of those that it has reached.
   */
  forward: Row[];
  /** In an online phase, its period's rows in the order in which they were answered. */
  online: Row[];
  /** Its answers while it trained, where `evaluate.every` asked for them. */
  within: (Row & { step: number })[];
}

export interface Chain {
  stream: "filings" | "stages";
  /** Every period that is trained or evaluated, in order. */
  timeline: string[];
  /** Those evaluated so far. */
  phases: PhaseRows[];
}

export type Relation = "past" | "current" | "future" | "probe";

export const RELATIONS: readonly Relation[] = ["past", "current", "future", "probe"];

export function hasLearned(relation: Relation): boolean {
  return relation === "past" || relation === "current";
}

export function relationOf(evalSet: string, period: string, timeline: string[]): Relation {
  if (evalSet === period) return "current";
  if (!timeline.includes(evalSet)) return "probe";
  return timeline.indexOf(evalSet) < timeline.indexOf(period) ? "past" : "future";
}

/** The phase that answers a period's filings walk-forward: the last of the latest period that ended before it. */
export function stateBefore<Phase extends { period: string }>(
  evalSet: string,
  phases: Phase[],
  timeline: string[],
): Phase | undefined {
  return phases
    .filter(({ period }) => relationOf(evalSet, period, timeline) === "future")
    .toSorted((a, b) => timeline.indexOf(a.period) - timeline.indexOf(b.period))
    .at(-1);
}
