// All that the statistics know of a chain.
import type { Prediction, Row } from "./prediction.js";

export interface PhaseRows {
  name: string;
  period: string;
  /** The commoner label among its period's training rows. Null for a checkpoint trained elsewhere. */
  majority: Prediction["label"] | null;
  heldOut: Row[];
  /** On the later periods for which it is the latest state. */
  forward: Row[];
  /** Its answers while it trained, where `evaluate.every` asked for them. */
  within: (Row & { step: number })[];
}

export interface Chain {
  /** Every period that is trained or evaluated, in order. */
  timeline: string[];
  /** Those evaluated so far. */
  phases: PhaseRows[];
}

export type Relation = "past" | "current" | "future";

export function relationOf(evalSet: string, period: string, timeline: string[]): Relation {
  if (evalSet === period) return "current";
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
