// A phase's predictions and costs, and the stored answers that predictions are made from.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { predictionLine } from "../../core/up-fields.js";
import type { Arm, Prediction } from "../../gain/prediction.js";
import { readChecksummed, writeChecksummed } from "../../support/files/checksummed.js";
import { digest } from "../../support/files/hash.js";
import { readJson, readJsonLines } from "../../support/files/text-files.js";
import type { Job } from "../../support/job.js";
import { jsonLinesText, jsonText } from "../../support/json.js";
import { migratePrediction } from "../migrations.js";
import { holdingReport } from "../report-files.js";
import type { RunFolder } from "./run-folder.js";

/** A prediction on a validation row. It has no `answerLoss` where a filing's items vote. */
export type RankedPrediction = Prediction & { answerLoss?: number | undefined };

interface PhasePredictions extends Record<"predictions" | "walkForward" | "online", Prediction[]> {
  within: (Prediction & { step: number })[];
  validation: RankedPrediction[];
}

/** Returns whether the predictions changed. */
export async function writeResults(
  folder: RunFolder,
  phase: string,
  rows: PhasePredictions,
  costs: EvaluationCost[],
): Promise<boolean> {
  const files = folder.results(phase);
  await folder.ledger.write(files.cost, jsonText(costs));
  for (const kind of ["walkForward", "online", "within", "validation"] as const) {
    if (rows[kind].length > 0) await folder.ledger.write(files[kind], jsonLinesText(rows[kind].map(predictionLine)));
  }
  // Last, since this file marks the phase as evaluated.
  return folder.ledger.write(files.predictions, jsonLinesText(rows.predictions.map(predictionLine)));
}

export async function readPredictions<Row extends Prediction>(path: string): Promise<Row[]> {
  return existsSync(path) ? (await readJsonLines<Row>(path)).map(migratePrediction) : [];
}

export async function readCosts(folder: RunFolder, phase: string): Promise<EvaluationCost[]> {
  const path = folder.results(phase).cost;
  return existsSync(path) ? ((await readJson(path)) as EvaluationCost[]) : [];
}

export async function writeLossByPosition(folder: RunFolder, phase: string, losses: object): Promise<void> {
  await folder.ledger.write(folder.results(phase).lossByPosition, jsonText(losses));
}

/** A content-addressed result: its file is named by a hash of all its inputs, so a stale one can never be found. */
export async function storedResult<Result extends object>(
  decidedBy: object,
  { folder, job }: { folder: RunFolder; job: Job },
) {
  const key = digest(decidedBy).slice(0, 32);
  const path = join(folder.answers, `${key}.json`);
  const warn = (): void => job.emit({ type: "warning", message: `${path} is damaged, so it is computed again.` });
  const stored = await readChecksummed<Result>(path, warn);
  return { key, path, stored, store: (result: Result) => writeChecksummed(path, result) };
}

/** Takes away the named phases' results and the report on them. The stored answers that they came from stay. */
export async function withdrawResults(folder: RunFolder, phases: string[], job: Job): Promise<void> {
  const { report, ledger } = folder;
  const results = phases.flatMap((name) => Object.values(folder.results(name)));
  for (const path of results) await ledger.checkUnread(path);
  if ((await report.ledger.files()).length > 0)
    await holdingReport(report, job, () => report.ledger.remove(report.root));
  await ledger.remove(...results);
}

export interface Spent {
  /** Prompt tokens and generated tokens. */
  tokens: number;
  /** Seconds times the number of processes. */
  deviceSeconds: number;
}

/** One entry of a phase's cost.json. Training's cost is in its steps. */
export interface EvaluationCost extends Spent {
  /** Names the stored result, which counts once however many phases use it. */
  key: string;
  /** `answering` is the chain's answers that the verdict rests on, which are all that using it would cost. */
  purpose: Arm | "answering" | "online" | "within" | "loss-by-position" | "ranking";
}
