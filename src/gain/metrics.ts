// What one side's answers are like, besides how often they are right.
import { group } from "d3-array";
import { mean, sum } from "es-toolkit";
import { type Prediction, type Row, saidUp } from "./prediction.js";

/** Keeps one certain mistake from making the log loss infinite. */
const LEAST_PROBABILITY = Number.EPSILON;

export interface Metrics {
  /** Of `pUp`, so only for filings. Null where the rows have one label only. */
  auc: number | null;
  /** For filings of `pUp`, and from the loss scorer per token. */
  logLoss: number | null;
  /** The share of parsed answers that are `up`. Null if there are none. */
  upShare: number | null;
  /** The share of answers that couldn't be parsed. */
  unparsed: number;
}

/** The chance that an `up` row has a higher `pUp` than a `down` row, a tie counting half. */
export function auc(rows: readonly Prediction[]): number | null {
  let [ups, downs, won] = [0, 0, 0];
  for (const [, tied] of [...group(rows, ({ pUp }) => Number(pUp))].sort(([a], [b]) => a - b)) {
    const up = tied.filter(({ label }) => label === "up").length;
    won += up * (downs + (tied.length - up) / 2);
    [ups, downs] = [ups + up, downs + tied.length - up];
  }
  return ups > 0 && downs > 0 ? won / (ups * downs) : null;
}

export function logLoss(rows: readonly Prediction[]): number {
  return -mean(
    rows.map(({ pUp, label }) => Math.log(Math.max(LEAST_PROBABILITY, label === "up" ? Number(pUp) : 1 - Number(pUp)))),
  );
}

/** Of one period's rows, averaged over runs. */
export function metricsOf(rows: readonly Row[]): Metrics {
  const parsed = sum(rows.map((row) => row.parsed));
  const unparsed = 1 - parsed / rows.length;
  if (rows.some(({ pUp }) => pUp === null)) {
    const losses = rows.flatMap(({ loss }) => loss ?? []);
    return { auc: null, logLoss: losses.length > 0 ? mean(losses) : null, upShare: null, unparsed };
  }
  const areas = [...group(rows, ({ run }) => run).values()].flatMap((own) => auc(own) ?? []);
  return {
    auc: areas.length > 0 ? mean(areas) : null,
    logLoss: logLoss(rows),
    upShare: parsed > 0 ? sum(rows.map(saidUp)) / parsed : null,
    unparsed,
  };
}
