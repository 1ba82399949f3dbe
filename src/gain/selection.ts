// Decisions on validation rows. A merit is a score for which more is better: a reward, or a loss negated.

import { maxBy, mean } from "es-toolkit";
import { at } from "../support/lists.js";
import { type Pair, pairsOf } from "./pairs.js";
import { hasNewText, type Prediction } from "./prediction.js";
import { type Comparison, compareSkill, measuresOf } from "./stats/compare.js";

/** A spread takes three losses to estimate, and fewer than eight rewards of 0 or 1 can hardly differ beyond chance. */
export const FEWEST_ROWS = { loss: 3, reward: 8 };
/** A candidate that is this much worse than the incoming state at two checks in a row won't recover. */
const FAR_WORSE = { loss: 0.5, reward: 0.25 };
/** The share of the leader's gain that a candidate must have reached half-way through its steps. */
const SHARE_BY_HALF = 0.1;

/** A state's predictions on the validation rows of the phase's own period, and of each earlier one. */
export interface Validated {
  current: Prediction[];
  earlier: Prediction[][];
}

/** Of one period's validation rows. Texts that are all copied count only where there is nothing else to go by. */
export function decidingRows<Validation extends Prediction>(predictions: Validation[]): Validation[] {
  return predictions.some(hasNewText) ? predictions.filter(hasNewText) : predictions;
}

export function paired(treatment: Prediction[], control: Prediction[]): Pair[] {
  const asRows = (predictions: Prediction[]) => predictions.map((prediction) => ({ ...prediction, run: 0 }));
  return pairsOf(asRows(treatment), asRows(control));
}

/** Compares in the verdict's measure, or in plain reward where all the rows have one label. */
export function changeIn(pairs: Pair[], tests = 1): Comparison {
  return compareSkill(pairs, { tests }) ?? measuresOf(pairs, { tests });
}

/** The mean loss or the reward, as it is shown. */
export function scoreOf(predictions: Prediction[]): number {
  return changeIn(paired(predictions, predictions)).reward;
}

/** Among rewards, a period of plain text counts as exp(−loss). Among losses, an environment counts by its reward. */
export function meritOf(predictions: Prediction[], by: "loss" | "reward"): number {
  if (at(predictions, 0).loss === undefined) return scoreOf(predictions);
  return by === "loss" ? -scoreOf(predictions) : mean(predictions.map(({ reward }) => reward));
}

/** The phase's own period counts for half, and the earlier ones share the other half. */
export function overallMerit({ current, earlier }: Validated, by: "loss" | "reward"): number {
  const before = earlier.map((predictions) => meritOf(predictions, by));
  return before.length > 0 ? mean([meritOf(current, by), mean(before)]) : meritOf(current, by);
}

/** The entry with the highest merit. A tie goes to the earlier entry. */
export function bestOf<Entry extends { merit: number | null }>(entries: Entry[]): Entry | undefined {
  return maxBy(
    entries.filter(({ merit }) => merit !== null),
    ({ merit }) => Number(merit),
  );
}

export interface Check {
  step: number;
  merit: number;
}

/** Whether the last `patience` checks have all failed to beat the best before them. */
export function isOutOfPatience(checks: Check[], patience: number): boolean {
  const best = bestOf(checks);
  return best !== undefined && checks.length - 1 - checks.indexOf(best) >= patience;
}

/** What a candidate is measured against. */
export interface Field {
  by: "loss" | "reward";
  /** The incoming state's merit on the phase's own period. */
  incoming: number;
  /** How far the best finished candidate is ahead of the incoming state, overall. */
  lead: number;
}

/** `checks` are a candidate's checks so far on the current period, and `steps` is the length of its full training. */
export function isHopeless(checks: Check[], steps: number, { by, incoming, lead }: Field): boolean {
  const last = checks.at(-1);
  if (!last || last.step >= steps) return false;
  const gains = checks.map(({ merit }) => merit - incoming);
  if (gains.length > 1 && Math.max(...gains.slice(-2)) < -FAR_WORSE[by] && Math.max(...gains) <= 0) return true;
  return lead > 0 && last.step >= steps / 2 && Math.max(...gains) < SHARE_BY_HALF * lead;
}

/** The points that no other matches or beats in both cost and value while beating it in one. Cheapest first. */
export function paretoFrontier<Point extends { cost: number; value: number }>(points: readonly Point[]): Point[] {
  const isDominated = (point: Point): boolean =>
    points.some(
      ({ cost, value }) => cost <= point.cost && value >= point.value && (cost < point.cost || value > point.value),
    );
  return points.filter((point) => !isDominated(point)).sort((a, b) => a.cost - b.cost);
}
