// How a phase is measured on its validation rows.

import { fileName, type Manifest, trainingScoringOf } from "../../core/manifest.js";
import type { Measure, Schedule, ValidationPlan } from "../../core/plan.js";
import { answerSettingsOf } from "../../evaluate/answer.js";
import { digest } from "../../support/files/hash.js";
import type { Recipe } from "../schema.js";
import type { MethodPhase } from "./phases.js";

export function validationRows(data: Manifest, period: string): number {
  return data.files[fileName(period, "validation")]?.filings ?? 0;
}

/**
 * Loss is the default, since it tells candidates apart on few rows, even before any answers correctly. A method that
 * learns from rewards doesn't optimise the loss, so it is measured by reward. So are documents, since no phase
 * learns to give a bare answer to their questions.
 */
export function measureOf({ method, settings, period }: MethodPhase, data: Manifest): Measure {
  const { scorer, environment, questions } = trainingScoringOf(data, period);
  if (environment) return "reward";
  if (scorer === "loss") return "loss";
  return settings.validateBy ?? (method.needs === "rewards" || questions ? "reward" : "loss");
}

export function validatingOf(
  phase: MethodPhase,
  { steps, changesEvery = 1 }: Schedule,
  data: Manifest,
): ValidationPlan | undefined {
  if (validationRows(data, phase.period) === 0) return undefined;
  const { patience = null, validateEvery: every = Math.ceil(steps / (patience ? 10 : 4)) } = phase.settings;
  return { by: measureOf(phase, data), every: changesEvery * Math.ceil(every / changesEvery), patience };
}

/** A hash of everything that decides a state's result on a period's validation rows. */
export function validationHash(period: string, by: Measure, data: Manifest, { evaluate, seed }: Recipe): string {
  const scoring = trainingScoringOf(data, period);
  const rules = (["findsResult", "formatAside"] as const).filter((rule) => scoring[rule]);
  const judging = by === "reward" && [
    scoring.scorer,
    scoring.module?.sha256,
    answerSettingsOf(evaluate, seed, scoring),
    ...rules,
    ...(scoring.replyWords || scoring.judge ? [scoring.replyWords, scoring.judge?.url, scoring.judge?.model] : []),
  ];
  return digest([data.files[fileName(period, "validation")]?.content, by, judging, evaluate.fastWeights]);
}
