// steps.jsonl, and the same steps for TensorBoard.

import { appendFile } from "node:fs/promises";
import type { Step } from "../../core/learner.js";
import { type Training, trialsOf } from "../../core/plan.js";
import { sync, writeDurably } from "../../support/files/durable.js";
import { jsonLinesText } from "../../support/json.js";
import { appendRecord, readLog } from "../logs.js";
import type { TrainingFolder } from "./run-folder.js";
import { eventsFile, scalarEvent } from "./tensorboard.js";

/** Replaces the log, so that steps taken again after a crash are in it once. */
export async function restartStepLog(folder: TrainingFolder, steps: Step[]): Promise<void> {
  await folder.ledger.claim(folder.steps, folder.events);
  await writeDurably(folder.steps, jsonLinesText(steps));
  await writeDurably(folder.events, eventsFile(steps.map(eventOf)));
}

export async function logStep(folder: TrainingFolder, step: Step): Promise<void> {
  await appendRecord(folder.steps, step);
  await appendFile(folder.events, eventOf(step));
}

export function syncStepLog(folder: TrainingFolder): Promise<void> {
  return sync(folder.steps);
}

function eventOf({ step, loss, learningRate, gradNorm, reward, teacherReward, tokens, seconds }: Step): Buffer {
  const values = { loss, learningRate, gradNorm, reward, teacherReward, tokensPerSecond: tokens / seconds };
  const scalars = Object.entries(values).flatMap(([name, value]): [string, number][] =>
    value == null ? [] : [[`train/${name}`, value]],
  );
  return scalarEvent(step, scalars);
}

export async function readSteps({ steps }: TrainingFolder): Promise<Step[]> {
  return (await readLog<Step>(steps, "step")).records;
}

/** The steps of each trial. A training that chooses nothing has one trial. */
export function stepsOfTrials(folder: TrainingFolder, training: Training | null): Promise<Step[][]> {
  const trials = training ? trialsOf(training) : [];
  return Promise.all(trials.map((_, index) => readSteps(folder.trial(index, trials.length))));
}
