// A state on validation rows. Decisions are made from these alone.

import type { LearnerSnapshot, UsedResult } from "../core/learner.js";
import type { Measure, Training } from "../core/plan.js";
import type { LoadedModel } from "../core/session.js";
import type { State } from "../core/state.js";
import type { CaseSet } from "../core/task.js";
import type { Prediction } from "../gain/prediction.js";
import type { Validated } from "../gain/selection.js";
import type { EvaluationContext } from "./context.js";
import type { Predictor } from "./controls/control.js";
import { inPassing } from "./observer.js";
import { answering, predictorOf } from "./stored-answers.js";

export function validationSet(period: string, by: Measure): CaseSet {
  return { period, kind: "validation", byLoss: by === "loss" };
}

/** For the weights and memory that a learner holds just now. `moment` must tell them from all its others. */
export function learnerPredictor(
  { label, training }: { label: string; training: Training },
  moment: string,
  { loaded, snapshot }: { loaded: LoadedModel; snapshot: LearnerSnapshot },
  context: EvaluationContext,
): Predictor {
  return async (set) => {
    const state = inPassing({ name: label, training }, moment);
    const { key, done, isDone, finish } = await answering(state, context.recipe.evaluate.fastWeights, set, context);
    if (!isDone) await finish(loaded, snapshot.memory);
    return { ...done, key };
  };
}

/** `periods` end with the phase's own. */
export async function validate(
  respondent: Predictor,
  periods: string[],
  by: Measure,
  { task }: EvaluationContext,
): Promise<Validated & { used: UsedResult[] }> {
  const [all, used]: [Prediction[][], UsedResult[]] = [[], []];
  for (const set of periods.map((period) => validationSet(period, by))) {
    const answered = await respondent(set);
    if (!answered) throw new Error(`The validation rows of ${set.period} can't be answered.`);
    all.push(await task.predictions(set, answered.answers, "stateful"));
    used.push({ key: answered.key, tokens: answered.tokens, deviceSeconds: answered.deviceSeconds });
  }
  return { current: all.at(-1) ?? [], earlier: all.slice(0, -1), used };
}

export function validateState(state: State, periods: string[], by: Measure, context: EvaluationContext) {
  return validate(predictorOf(state, context), periods, by, context);
}
