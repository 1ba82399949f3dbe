// Feeds a learner one training's batches, from its last saved state to the state that it would hand over.

import { EndpointError } from "../core/generate/endpoint.js";
import type { HandOver, Step } from "../core/learner.js";
import { type TrainedPhase, type Training, trainsWeights } from "../core/plan.js";
import { NotFiniteError } from "../engines/contract.js";
import { learnerPredictor, observersOf, transientState, validate } from "../evaluate/during-training.js";
import { momentAt } from "../evaluate/schedule.js";
import { type Check, isOutOfPatience, scoreOf } from "../gain/selection.js";
import { batchesFor } from "../learn/data/examples.js";
import { MethodLearner } from "../learn/learner.js";
import { trainingMeter } from "../learn/progress.js";
import type { TrainingJob } from "../learn/weights.js";
import type { PhaseRecord } from "../store/run/records.js";
import { SavedStates } from "../store/run/saved-states.js";
import { logStep, restartStepLog, syncStepLog } from "../store/run/step-log.js";
import { removeStates } from "../store/run/training.js";
import { StoppedError } from "../support/errors.js";
import { throwIfStopped, withPosition } from "../support/job.js";
import { at } from "../support/lists.js";
import { UserCodeError } from "../support/user-code/process.js";
import { count } from "../support/words.js";
import type { Context } from "./context.js";

const SAVE_AFTER_MS = 10 * 60 * 1000;
/**
 * A model's weights can be overwritten with every loss still finite, and on a task with few answers the wreck may even
 * score well. Fine-tuning changes weights by a small part of their size.
 */
const MAX_RELATIVE_CHANGE = 5;

export interface TrainingWork extends TrainingJob {
  /** The phase whose online and periodic evaluations this training answers. A reset control has none. */
  observed?: TrainedPhase;
  /** Whether a candidate is to be given up for good, given its steps so far. */
  isDropped?: (steps: Step[]) => boolean;
  /** Set for a winning candidate, which is only restored. */
  wasTried?: boolean;
  /** Set for a candidate or a phase with a gate, whose divergence doesn't end the chain. */
  isJudged?: boolean;
  /** The hand-over directly follows the last step, so no state is saved there if the hand-over is quicker. */
  handsOverAtOnce?: boolean;
}

interface Trained {
  /** At its last step or, with patience, its best. */
  learner: MethodLearner;
  /** Every step taken, including those after the best. */
  steps: Step[];
  /** Restores the learner after a blend has changed its weights. */
  rewind(): Promise<boolean>;
}

/** The validation curve that the steps record. */
export function checksOf(steps: Step[]): Check[] {
  return steps.flatMap(({ step, validationLoss: loss, validationReward: reward }) => {
    const merit = loss === undefined ? reward : -loss;
    return merit === undefined ? [] : { step, merit };
  });
}

/** Each step that was the best so far when it was validated, in order. */
function bestSteps(steps: Step[]): number[] {
  const bests: Check[] = [];
  for (const check of checksOf(steps)) if (check.merit > (bests.at(-1)?.merit ?? -Infinity)) bests.push(check);
  return bests.map(({ step }) => step);
}

/** Validates the learner's last step, if that is due and hasn't been done. */
async function validateLatest(learner: MethodLearner, work: TrainingWork, context: Context): Promise<void> {
  const { validating, period, identity } = work.training;
  const { steps, done } = learner.snapshot;
  const last = steps.at(-1);
  if (!last || checksOf([last]).length > 0) return;
  if (!done && last.step % (validating?.every ?? Infinity) !== 0 && last.step !== identity.schedule.steps) return;
  const change = work.isJudged && trainsWeights(identity.setup) ? await learner.loaded.engine.relativeChange() : 0;
  if (!(change <= MAX_RELATIVE_CHANGE))
    throw new NotFiniteError(
      `${work.label}, step ${last.step}: its weights have changed by ${count(change)} times their size.`,
    );
  if (!validating) return;
  const predictor = learnerPredictor(transientState(work.label, work.training, momentAt(last.step)), learner, context);
  const validated = await validate(predictor, [period], validating.by, context);
  const field = validating.by === "loss" ? "validationLoss" : "validationReward";
  learner.note({ [field]: scoreOf(validated.current), used: validated.used });
}

export async function train(work: TrainingWork, phaseContext: Context): Promise<Trained> {
  const { label, training, folder, observed } = work;
  const patience = training.validating?.patience;
  let learner: MethodLearner;
  // A method can report progress as it starts, before `learner` is set.
  const stepsTaken = (): number => learner?.snapshot.steps.length ?? 0;
  const job = withPosition(phaseContext.job, () => ({ activity: "training", state: label, step: stepsTaken() }));
  const context = { ...phaseContext, job };
  learner = await MethodLearner.start(work, context);
  const batches = batchesFor(learner.examples, training);
  const observers = observed ? observersOf(observed, context) : [];

  const states = new SavedStates(folder, training.id);
  if (await states.hasOthers()) {
    const message = `${label} has saved states from other settings. They are not used, and stay until the phase finishes.`;
    job.emit({ type: "warning", message });
  }
  await states.restore(learner, job);
  const resumedAfter = stepsTaken();
  if (resumedAfter > 0 && !work.wasTried)
    job.emit({ type: "info", message: `Resuming ${label} after step ${resumedAfter}` });

  let saved = { steps: resumedAfter, at: Date.now() };
  const bestsToKeep = (): number[] => (patience ? bestSteps(learner.snapshot.steps).slice(-2) : []);
  async function save(): Promise<void> {
    const steps = stepsTaken();
    if (steps > saved.steps) await states.save(learner, bestsToKeep());
    saved = { steps, at: Date.now() };
  }
  const skipsLastSave = Boolean(work.handsOverAtOnce) && !patience && learner.handsOverQuickly;
  async function observe(): Promise<void> {
    for (const observer of observers) await observer(learner, batches);
  }
  function isOver({ steps, done } = learner.snapshot): boolean {
    return Boolean(done || (patience && isOutOfPatience(checksOf(steps), patience)) || work.isDropped?.(steps));
  }

  try {
    // A stop may have come between the last saved step and what follows it.
    await validateLatest(learner, work, context);
    await restartStepLog(folder, learner.snapshot.steps);
    await observe();
    const tokens = batches.map((batch) => learner.tokensIn(batch));
    const progress = trainingMeter(label, tokens, resumedAfter, job);
    for (const batch of batches.slice(resumedAfter)) {
      if (isOver()) break;
      throwIfStopped(job);
      progress.after(await learner.learn(batch, progress.during));
      await validateLatest(learner, work, context);
      const step = at(learner.snapshot.steps, stepsTaken() - 1);
      await logStep(folder, step);
      job.emit({ type: "step", phase: label, steps: batches.length, ...step });
      await observe();
      const isDue = step.step % training.settings.saveEvery === 0 || Date.now() - saved.at >= SAVE_AFTER_MS;
      const isSkipped = skipsLastSave && step.step === batches.length;
      if ((isDue && !isSkipped) || bestsToKeep().includes(step.step)) await save();
    }
    if (!skipsLastSave) await save();
  } catch (error) {
    // The step in flight has touched only gradients, which are no part of a state.
    if ([StoppedError, EndpointError, UserCodeError].some((kind) => error instanceof kind)) await save();
    throw error;
  } finally {
    await states.settled();
  }
  await syncStepLog(folder);

  const { steps } = learner.snapshot;
  const keptStep = bestsToKeep().at(-1) ?? steps.length;
  const rewind = (): Promise<boolean> => states.restore(learner, job, keptStep);
  if (keptStep === steps.length || (await rewind())) return { learner, steps, rewind };
  // Only training again can bring back a best state that was lost.
  await removeStates(folder);
  return train(work, phaseContext);
}

/** `rows` and `steps` are those that the state was trained on and for. */
export function recordOf(
  { id, identity, settings }: Training,
  handed: HandOver,
  rows: number,
  steps: number,
): PhaseRecord {
  return { id, identity, settings, rows, ...handed, pruned: false, steps };
}

/** Writes the learner's checkpoint into `work`'s folder. */
export async function handOver({ learner, steps }: Trained, work: TrainingJob, { job }: Context): Promise<PhaseRecord> {
  const keptStep = learner.snapshot.steps.length;
  if (keptStep < steps.length)
    job.emit({ type: "info", message: `${work.label} was best after step ${keptStep} of ${steps.length}` });
  const handed = await learner.handOver(work.folder.root);
  if (handed.shortfall) job.emit({ type: "warning", message: handed.shortfall });
  return recordOf(work.training, handed, learner.examples.length, keptStep);
}
