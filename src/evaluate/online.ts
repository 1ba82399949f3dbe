// An online phase answers each of its period's rows before it may learn from anything as late.

import type { Example } from "../core/learner.js";
import type { TrainedPhase } from "../core/plan.js";
import { wholeOf } from "../core/rows.js";
import type { State } from "../core/state.js";
import type { Case, CaseSet } from "../core/task.js";
import { dateOf } from "../gain/filing-columns.js";
import type { Prediction } from "../gain/prediction.js";
import { at } from "../support/lists.js";
import type { EvaluationContext } from "./context.js";
import type { Evaluator } from "./evaluator.js";
import { inPassing, type Observer } from "./observer.js";
import { answering, predictorOf } from "./stored-answers.js";

export function onlineSets({ period, training }: TrainedPhase): CaseSet[] {
  return training.identity.online ? [{ period, kind: "online" }] : [];
}

/**
 * How many questions must have been answered before `batch` is learned. A label is known from its day's close, so only
 * later rows may profit. The first is always among them, which makes it the inherited state's.
 */
function dueBefore(batch: Example[], questions: Case[]): number {
  const first = wholeOf(at(questions, 0));
  const isDue = (question: Case): boolean => {
    const asked = dateOf(question);
    const isLearned = ({ id, partOf = id, labelDate }: Example) =>
      partOf === question.id || (asked && labelDate && asked <= labelDate);
    // A replayed row may have the id of one of these.
    return wholeOf(question) === first || batch.some((own) => own.period === question.period && isLearned(own));
  };
  return 1 + questions.findLastIndex(isDue);
}

export function answerOnline(phase: TrainedPhase, context: EvaluationContext): Observer {
  const questions: Case[] = [];
  return async ({ snapshot: { steps, memory, done: ended }, batches, loaded }) => {
    for (const set of onlineSets(phase)) {
      if (questions.length === 0) for await (const own of context.task.cases(set)) questions.push(own);
      if (questions.length === 0) return;
      const state = inPassing(phase, "online");
      const { done, extend } = await answering(state, context.recipe.evaluate.fastWeights, set, context);
      const [last, next] = [batches[steps.length - 1], ended ? undefined : batches[steps.length]];
      // Answers that were lost can't be made up for by a state that has since seen their labels.
      if (last && done.answers.length < dueBefore(last, questions)) return;
      await extend(loaded, questions.slice(done.answers.length, next && dueBefore(next, questions)), memory);
    }
  };
}

/** Both arms' rows, in the order in which they were answered. */
export async function predictionsOnline(
  phase: TrainedPhase,
  stateless: State,
  evaluator: Evaluator,
): Promise<Prediction[]> {
  const { context } = evaluator;
  const sets = onlineSets(phase);
  const ours = await evaluator.predict("stateful", predictorOf(inPassing(phase, "online"), context), sets, "online");
  if (sets.length > 0 && ours.length === 0) {
    const message = `The online answers of ${phase.name} were lost, so gain@t lacks them. To get them back, delete ${context.folder.training(phase.name).root} and run again.`;
    context.job.emit({ type: "warning", message });
  }
  if (ours.length === 0) return [];
  return [...ours, ...(await evaluator.predict("stateless", predictorOf(stateless, context), sets))];
}
