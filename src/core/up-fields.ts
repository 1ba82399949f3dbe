// `pUp` and `upShare` repeat one entry of a table by class, that of `up`. They are part of the output formats, so they
// are derived here as a result is written out, and no other code reads them.

import { mapKeys, mapValues, omit } from "es-toolkit";
import { type ByLabel, sharesOf } from "../gain/labels.js";
import type { CellGain, PeriodGain } from "../gain/measures/cells.js";
import type { Metrics } from "../gain/measures/metrics.js";
import type { Prediction } from "../gain/prediction.js";
import type { FileSummary, Manifest } from "./manifest.js";

interface UpShare {
  /** The share of the class `up`. Null where that is no class. */
  upShare: number | null;
}

/** One line of predictions.jsonl. */
export interface PredictionLine extends Prediction {
  /** Of a filing, where `up` is a class: the probability that the answer begins with it, given that it begins with a label. */
  pUp: number | null;
}

export interface ForecastChances {
  /** The probability of `up`, or NaN where that is no class. */
  pUp: number;
  probabilities: ByLabel;
}

export type PeriodEntry<Period> = Period & UpShare & Record<"metrics" | "controlMetrics", Metrics & UpShare>;

/** A cell as gain.json has it. */
export type Cell = PeriodEntry<CellGain>;

export interface ManifestFile extends Manifest {
  files: Record<string, FileSummary & UpShare>;
}

export function upShareOf(shares: ByLabel | null | undefined): number | null {
  return shares?.up ?? null;
}

export function pUpOf({ filingDate, probabilities }: Prediction): number | null {
  return filingDate ? upShareOf(probabilities) : null;
}

// The functions below name the fields around the new one, so that it keeps its place in the JSON.

export function predictionLine(prediction: Prediction): PredictionLine {
  const { id, cik, company, filingDate, ...rest } = prediction;
  return { id, cik, company, filingDate, pUp: pUpOf(prediction), ...rest };
}

export function forecastChances(probabilities: ByLabel): ForecastChances {
  return { pUp: upShareOf(probabilities) ?? Number.NaN, probabilities };
}

/** With `up` and one other class, the CSV has `pUp` alone. Otherwise it has a column for each class. */
export function forecastColumns<Forecast extends ForecastChances>(forecast: Forecast) {
  const { probabilities, ...columns } = forecast;
  if (Object.keys(probabilities).length === 2 && upShareOf(probabilities) !== null) return columns;
  return { ...omit(forecast, ["pUp", "probabilities"]), ...mapKeys(probabilities, (_, label) => `p(${label})`) };
}

function metricsEntry({ unparsed, ...metrics }: Metrics): Metrics & UpShare {
  return { ...metrics, upShare: upShareOf(metrics.answerShares), unparsed };
}

export function periodEntry<Period extends PeriodGain>(period: Period): PeriodEntry<Period> {
  const { majorityReward, collapsed, metrics, controlMetrics, ...head } = period;
  return {
    ...head,
    upShare: upShareOf(period.labelShares),
    majorityReward,
    collapsed,
    metrics: metricsEntry(metrics),
    controlMetrics: metricsEntry(controlMetrics),
  } as PeriodEntry<Period>;
}

export function summaryEntry({ filings, classCounts, ...rest }: FileSummary): FileSummary & UpShare {
  const upShare = upShareOf(classCounts && sharesOf(classCounts));
  return { filings, ...(classCounts && { classCounts }), upShare, ...rest };
}

export function manifestFile(manifest: Manifest): ManifestFile {
  return { ...manifest, files: mapValues(manifest.files, summaryEntry) };
}

/** A plan as run.json and the library's results have it. */
export function withUpShares<Plan extends { data: Manifest }>(plan: Plan): Plan & { data: ManifestFile } {
  return { ...plan, data: manifestFile(plan.data) };
}
