// What one side's answers are like, besides how often they are right.

import { mean, meanBy, sumBy, uniq } from "es-toolkit";
import { grouped } from "../../support/lists.js";
import { type ByLabel, byLabel, ofLabel } from "../labels.js";
import { classesOf, hasLabels, type Prediction, type Row, shareSaying } from "../prediction.js";

/** Keeps one certain mistake from making the log loss infinite. */
const LEAST_PROBABILITY = Number.EPSILON;

export interface Metrics {
  /** One-vs-rest, averaged over the classes. Null where the rows have one label only, or none. */
  auc: number | null;
  /** Of the classes' probabilities or, from the loss scorer, per token. */
  logLoss: number | null;
  /** Each class's share of the parsed answers. Null if there are none, or answers aren't labels. */
  answerShares: ByLabel | null;
  /** The share of answers that couldn't be parsed. */
  unparsed: number;
}

function probabilityOf({ probabilities = {} }: Prediction, label: string): number {
  return ofLabel(probabilities, label);
}

/** The chance that a positive row gives its class a higher probability than another row does, a tie counting half. */
function oneVsRestAuc(positive: string, rows: readonly Prediction[]): number {
  let positives = 0;
  let negatives = 0;
  let won = 0;
  for (const [, tied] of [...grouped(rows, (row) => probabilityOf(row, positive))].sort(([a], [b]) => a - b)) {
    const hits = tied.filter(({ label }) => label === positive).length;
    won += hits * (negatives + (tied.length - hits) / 2);
    positives += hits;
    negatives += tied.length - hits;
  }
  return won / (positives * negatives);
}

function auc(rows: readonly Prediction[]): number | null {
  const present = uniq(rows.map(({ label }) => label));
  return present.length > 1 ? meanBy(present, (label) => oneVsRestAuc(label, rows)) : null;
}

function logLoss(rows: readonly Prediction[]): number | null {
  if (rows.every(({ probabilities }) => probabilities))
    return -meanBy(rows, (row) => Math.log(Math.max(LEAST_PROBABILITY, probabilityOf(row, row.label))));
  const losses = rows.flatMap(({ loss }) => loss ?? []);
  return losses.length > 0 ? mean(losses) : null;
}

/** For one period's rows, averaged over runs. */
export function metricsOf(rows: readonly Row[]): Metrics {
  const parsed = sumBy(rows, (row) => row.parsed);
  const runs = rows.every(({ probabilities }) => probabilities) ? [...grouped(rows, ({ run }) => run).values()] : [];
  const areas = runs.flatMap((run) => auc(run) ?? []);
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
