// Evaluation while a phase trains: online, every few steps, and on the validation rows that decisions are made from.

import type { Example, LearnerSnapshot, UsedResult } from "../core/learner.js";
import type { Measure, TrainedPhase, Training } from "../core/plan.js";
import { wholeOf } from "../core/rows.js";
import type { LoadedModel } from "../core/session.js";
import type { State } from "../core/state.js";
import type { Case, CaseSet } from "../core/task.js";
import { dateOf } from "../gain/filing-columns.js";
import type { Prediction } from "../gain/prediction.js";
import { decidingRows, type Validated } from "../gain/selection.js";
import { at } from "../support/lists.js";
import type { EvaluationContext } from "./context.js";
import type { Predictor } from "./controls/control.js";
import { momentAt, ONLINE_MOMENT, onlineSets, setsWithin, stepsWithin, validationSet } from "./schedule.js";
import { openAnswers } from "./stored-answers.js";

interface LiveLearner {
  snapshot: LearnerSnapshot;
  /** Holds the learner's weights. */
  loaded: LoadedModel;
}

/** Called before the first step and after each, with every step's batch. It may ask the engine, but changes nothing. */
type Observer = (learner: LiveLearner, batches: Example[][]) => Promise<void>;

/** A state that exists only in the engine and the learner. `moment` identifies both its weights and its memory. */
export function transientState(label: string, training: Training, moment: string): State {
  const { ttt } = training.identity.setup;
  const checkpoint = { digest: `${training.id} ${moment}`, ttt, locate: null, isFromRun: true };
  return { label: `${label} ${moment}`, checkpoint, memory: {} };
}

/** Answers with the weights and memory that a learner holds just now, which `state` names. */
export function learnerPredictor(
  state: State,
  { loaded, snapshot }: LiveLearner,
  context: EvaluationContext,
): Predictor {
  return async (set) => {
    const { key, progress, isComplete, complete } = await openAnswers(state, set, context);
    if (!isComplete) await complete(loaded, snapshot.memory);
    return { ...progress, key };
  };
}

/**
 * How many questions must have been answered before `batch` is learned. A label is known from its day's close, so only
 * later rows may profit. The first question is always due, so that the inherited state answers it.
 */
function dueBefore(batch: Example[], questions: Case[]): number {
  const first = wholeOf(at(questions, 0));
  const isDue = (question: Case): boolean => {
    const askedOn = dateOf(question);
    const reveals = ({ id, partOf = id, labelDate }: Example) =>
      partOf === question.id || (askedOn && labelDate && askedOn <= labelDate);
    // A row replayed from another period may have a question's id.
    return (
      wholeOf(question) === first || batch.some((example) => example.period === question.period && reveals(example))
    );
  };
  return 1 + questions.findLastIndex(isDue);
}

/** An online phase answers each of its period's rows before it may learn from anything as late. */
function onlineObserver(phase: TrainedPhase, context: EvaluationContext): Observer {
  const [set] = onlineSets(phase);
  const state = transientState(phase.name, phase.training, ONLINE_MOMENT);
  const questions: Case[] = [];
  return async ({ snapshot: { steps, memory, done }, loaded }, batches) => {
    if (!set) return;
    if (questions.length === 0) for await (const question of context.task.cases(set)) questions.push(question);
    if (questions.length === 0) return;
    const { progress, extend } = await openAnswers(state, set, context);
    const lastBatch = batches[steps.length - 1];
    const nextBatch = done ? undefined : batches[steps.length];
    // Answers that were lost can't be made up for by a state that has since seen their labels.
    if (lastBatch && progress.answers.length < dueBefore(lastBatch, questions)) return;
    await extend(
      loaded,
      questions.slice(progress.answers.length, nextBatch && dueBefore(nextBatch, questions)),
      memory,
    );
  };
}

/** For `evaluate.every`. */
function periodicObserver(phase: TrainedPhase, context: EvaluationContext): Observer {
  return async (learner, batches) => {
    const { steps, done } = learner.snapshot;
    if (done || !stepsWithin(batches.length, context.recipe.evaluate.every).includes(steps.length)) return;
    const state = transientState(phase.name, phase.training, momentAt(steps.length));
    for (const set of setsWithin(phase, context.plan)) await learnerPredictor(state, learner, context)(set);
  };
}

/** These store the answers that the schedule later asks of the phase's transient states. */
export function observersOf(phase: TrainedPhase, context: EvaluationContext): Observer[] {
  return [onlineObserver(phase, context), periodicObserver(phase, context)];
}

/** A state's predictions on sets that decide something. A set that is missing or empty has none. */
export async function decidingAnswers(
  predictor: Predictor,
  sets: CaseSet[],
  { task }: EvaluationContext,
): Promise<{ bySet: Prediction[][]; used: UsedResult[] }> {
  const bySet: Prediction[][] = [];
  const used: UsedResult[] = [];
  for (const set of sets) {
    if (!task.summary(set)?.rows) {
      bySet.push([]);
      continue;
    }
    const answered = await predictor(set);
    if (!answered) throw new Error(`The ${set.kind} rows of ${set.period} can't be answered.`);
    bySet.push(decidingRows(await task.predictions(set, answered.answers, "stateful")));
    used.push({ key: answered.key, tokens: answered.tokens, deviceSeconds: answered.deviceSeconds });
  }
  return { bySet, used };
}

/** The last of `periods` is the phase's. */
export async function validate(
  predictor: Predictor,
  periods: string[],
  by: Measure,
  context: EvaluationContext,
): Promise<Validated & { used: UsedResult[] }> {
  const sets = periods.map((period) => validationSet(period, by));
  const { bySet, used } = await decidingAnswers(predictor, sets, context);
  return { current: bySet.at(-1) ?? [], earlier: bySet.slice(0, -1), used };
}
