// All that the statistics know of a chain.

import type { Control, Prediction, Row } from "./prediction.js";
import type { Comparison } from "./stats/compare.js";
import type { Interval, IntervalOptions } from "./stats/interval.js";

/** A state's score on its training period and on a later one, in the verdict's measure. */
export interface Drift {
  phase: string;
  period: string;
  evalSet: string;
  before: number;
  after: number;
  /** The confidence interval of `after − before`, corrected for the number of such comparisons. */
  interval: Interval;
  /** Where the chain went on to train on `evalSet`: that state against this one, on its held-out rows. */
  recovery?: Comparison & { phase: string };
}

export interface PhaseRows {
  name: string;
  period: string;
  /** The commonest label among its period's training rows, where they were counted. */
  majority: Prediction["label"] | null;
  heldOut: Row[];
  /** The phase's part of the rows that the verdict rests on. */
  forward: Row[];
  /** The texts that would be among those, but are all copied. No other list has such rows. */
  forwardWithoutNewText?: Row[];
  /** In an online phase, its period's rows in the order in which they were answered. */
  online: Row[];
  /** The phase's answers during training, where `evaluate.every` asked for them. */
  within: (Row & { step: number })[];
}

/** What a report says of a control. */
export interface ControlWording {
  name: Control;
  /** Follows "against". */
  meaning: string;
  /** The verdict's sentence on the chain's gain over it. By default one is made from `meaning`. */
  verdictNote?(skill: Comparison, gainFromText: number): string;
}

export interface Chain {
  protocol: Protocol;
  /** Every control that the rows may have, in the order in which they are shown. */
  controls: readonly ControlWording[];
  /** Every period that is trained or evaluated, in order. */
  timeline: string[];
  /** The phases evaluated so far. */
  phases: PhaseRows[];
}

/** The order of a chain's periods and phases. */
export interface ChainOrder {
  timeline: string[];
  evalSets: string[];
  phases: { period: string }[];
}

/** What a verdict and a report call things, which depends on the protocol. */
export interface Wording {
  /** The verdict's measure, and the plain one. */
  skill: string;
  plain: string;
  /** Names of the verdict's rows: `rows` is a title, and `verdictOn` follows "gain on". */
  rows: string;
  verdictOn: string;
  /** Follows "On 40 rows". */
  rowsFrom: string;
  /** Follows "No verdict:" where there are none. */
  noRows: string;
  /** One of the rows that several runs have in common. */
  sharedRow: string;
  period: string;
  /** Which state answers which rows, and then how answers are counted. */
  method: string;
  counting: string;
  /** Qualifies a phase's gain on the period that it trained on. */
  caveat: string;
}

/** Which rows a verdict rests on. Each kind of task names one. */
export interface Protocol {
  /** The key of gain.json that has the result. */
  key: "walkForward" | "learned";
  wording: Wording;
  /** The periods that a phase answers for the verdict. */
  judged(phase: ChainOrder["phases"][number], order: ChainOrder): string[];
  /** The judged periods that the phase hasn't seen, so that their training rows may be asked too. */
  unseen(phase: ChainOrder["phases"][number], order: ChainOrder): string[];
  /** Picks a phase's rows for the verdict, given its `judged` periods. */
  verdictRows(rows: Pick<PhaseRows, "heldOut" | "forward">, judged: string[]): Row[];
  /** What changes from period to period, which the headline leaves out. */
  changes(chain: Chain, options: IntervalOptions): { drifts: Drift[]; notes: string[] };
}

export const RELATIONS = ["past", "current", "future", "probe"] as const;

export type Relation = (typeof RELATIONS)[number];

export function hasLearned(relation: Relation): boolean {
  return relation === "past" || relation === "current";
}

export function relationOf(evalSet: string, period: string, timeline: string[]): Relation {
  if (evalSet === period) return "current";
  if (!timeline.includes(evalSet)) return "probe";
  return timeline.indexOf(evalSet) < timeline.indexOf(period) ? "past" : "future";
}
