// What one side's answers are like, besides how often they are right.

import { mean, meanBy, sumBy, uniq } from "es-toolkit";
import { grouped } from "../../support/lists.js";
import { type ByLabel, byLabel, ofLabel } from "../labels.js";
import { classesOf, hasLabels, type Prediction, type Row, shareSaying } from "../prediction.js";

/** Keeps one certain mistake from making the log loss infinite. */
const LEAST_PROBABILITY = Number.EPSILON;

export interface Metrics {
  /** Of the classes' probabilities, each against the rest. Null where the rows have one label only, or none. */
  auc: number | null;
  /** Of those probabilities or, from the loss scorer, per token. */
  logLoss: number | null;
  /** Each class's share of the parsed answers. Null if there are none, or answers aren't labels. */
  answerShares: ByLabel | null;
  /** The share of answers that couldn't be parsed. */
  unparsed: number;
}

function probabilityOf({ probabilities = {} }: Prediction, label: string): number {
  return ofLabel(probabilities, label);
}

/** The chance that a row of this class gives it a higher probability than another row does, a tie counting half. */
function areaFor(own: string, rows: readonly Prediction[]): number {
  let [positives, negatives, won] = [0, 0, 0];
  for (const [, tied] of [...grouped(rows, (row) => probabilityOf(row, own))].sort(([a], [b]) => a - b)) {
    const hits = tied.filter(({ label }) => label === own).length;
    won += hits * (negatives + (tied.length - hits) / 2);
    [positives, negatives] = [positives + hits, negatives + tied.length - hits];
  }
  return won / (positives * negatives);
}

function auc(rows: readonly Prediction[]): number | null {
  const present = uniq(rows.map(({ label }) => label));
  return present.length > 1 ? meanBy(present, (label) => areaFor(label, rows)) : null;
}

function logLoss(rows: readonly Prediction[]): number | null {
  if (rows.every(({ probabilities }) => probabilities))
    return -meanBy(rows, (row) => Math.log(Math.max(LEAST_PROBABILITY, probabilityOf(row, row.label))));
  const losses = rows.flatMap(({ loss }) => loss ?? []);
  return losses.length > 0 ? mean(losses) : null;
}

/** Of one period's rows, averaged over runs. */
export function metricsOf(rows: readonly Row[]): Metrics {
  const parsed = sumBy(rows, (row) => row.parsed);
  const runs = rows.every(({ probabilities }) => probabilities) ? [...grouped(rows, ({ run }) => run).values()] : [];
  const areas = runs.flatMap((own) => auc(own) ?? []);
  const answerShares =
    parsed > 0 && rows.every(hasLabels)
      ? byLabel(classesOf(rows), (label) => sumBy(rows, (row) => shareSaying(row, label)) / parsed)
      : null;
  return {
    auc: areas.length > 0 ? mean(areas) : null,
    logLoss: logLoss(rows),
    answerShares,
    unparsed: 1 - parsed / rows.length,
  };
}
