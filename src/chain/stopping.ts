// A training's validation curve, as its steps record it.

import type { Step } from "../core/learner.js";
import { trainsWeights, type ValidationPlan } from "../core/plan.js";
import { NotFiniteError } from "../engines/contract.js";
import type { EvaluationContext } from "../evaluate/context.js";
import { learnerPredictor, validate } from "../evaluate/validation.js";
import { type Check, scoreOf } from "../gain/selection.js";
import type { MethodLearner } from "../learn/learner.js";
import type { TrainingJob } from "../learn/weights.js";
import { count } from "../support/words.js";

/**
 * A model's weights can be overwritten with every loss still finite, and on a task with few answers the wreck may even
 * score well. Fine-tuning changes weights by a small part of their size.
 */
const MOST_CHANGE = 5;

export function checksOf(steps: Step[]): Check[] {
  return steps.flatMap(({ step, validationLoss: loss, validationReward: reward }) => {
    const merit = loss === undefined ? reward : -loss;
    return merit === undefined ? [] : { step, merit };
  });
}

/** Each step that was the best so far when it was checked, in order. */
export function bestSteps(steps: Step[]): number[] {
  const bests: Check[] = [];
  for (const check of checksOf(steps)) if (check.merit > (bests.at(-1)?.merit ?? -Infinity)) bests.push(check);
  return bests.map(({ step }) => step);
}

function isDue({ every }: ValidationPlan, step: Step, isLast: boolean): boolean {
  return (step.step % every === 0 || isLast) && checksOf([step]).length === 0;
}

/** Measures the learner's last step, if that is due and hasn't been done. One that `isJudged` may be found to have diverged. */
export async function validateLatest(
  learner: MethodLearner,
  work: TrainingJob & { isJudged?: boolean },
  context: EvaluationContext,
): Promise<void> {
  const { validating, period, identity } = work.training;
  const { steps, done } = learner.snapshot;
  const last = steps.at(-1);
  if (!validating || !last || !isDue(validating, last, Boolean(done) || last.step === identity.schedule.steps)) return;
  const change = work.isJudged && trainsWeights(identity.setup) ? await learner.loaded.engine.relativeChange() : 0;
  if (!(change <= MOST_CHANGE))
    throw new NotFiniteError(
      `${work.label}, step ${last.step}: its weights have changed by ${count(change)} times their size.`,
    );
  const respondent = learnerPredictor(work, `at step ${last.step}`, learner, context);
  const { current, used } = await validate(respondent, [period], validating.by, context);
  learner.note({ [validating.by === "loss" ? "validationLoss" : "validationReward"]: scoreOf(current), used });
}
