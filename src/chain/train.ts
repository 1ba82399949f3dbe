// Feeds a learner one training's batches, from its last saved state to the state that it would hand over.

import { EndpointError } from "../core/generate/endpoint.js";
import type { HandOver, Step } from "../core/learner.js";
import type { Training } from "../core/plan.js";
import type { Observer } from "../evaluate/observer.js";
import { isOutOfPatience } from "../gain/selection.js";
import { batchesFor } from "../learn/data/examples.js";
import { MethodLearner } from "../learn/learner.js";
import { trainingMeter } from "../learn/progress.js";
import type { TrainingJob } from "../learn/weights.js";
import type { PhaseRecord } from "../store/run/records.js";
import { SavedStates } from "../store/run/saved-states.js";
import { logStep, restartStepLog, syncStepLog } from "../store/run/step-log.js";
import { removeStates } from "../store/run/training.js";
import { StoppedError } from "../support/errors.js";
import { throwIfStopped } from "../support/job.js";
import { at } from "../support/lists.js";
import { UserCodeError } from "../support/user-code/process.js";
import type { Context } from "./context.js";
import { bestSteps, checksOf, validateLatest } from "./stopping.js";

const SAVE_AFTER_MS = 10 * 60 * 1000;

export interface TrainingWork extends TrainingJob {
  observersOf: (training: Training) => Observer[];
  /** Ends it early, for good, given its steps so far. */
  isDropped?: (steps: Step[]) => boolean;
  /** It has been trained as a candidate, and is only taken up again. */
  wasTried?: boolean;
  /** It is a candidate or has a gate, so that diverging ends only itself. */
  isJudged?: boolean;
  /** Nothing comes between its last step and its hand-over, so no state is saved there if the hand-over is quicker. */
  handsOverAtOnce?: boolean;
}

export interface Trained {
  /** At its last step or, with patience, its best. */
  learner: MethodLearner;
  /** All that it took. */
  steps: Step[];
  /** Brings the learner back there, after a blend. */
  rewind(): Promise<boolean>;
}

export async function train(work: TrainingWork, context: Context): Promise<Trained> {
  const { label, training, folder } = work;
  const [{ job }, patience, observers] = [context, training.validating?.patience, work.observersOf(training)];
  const learner = await MethodLearner.start(work, context);
  const batches = batchesFor(learner.examples, training);

  const states = new SavedStates(folder, training.id);
  if (await states.hasOthers()) {
    const message = `${label} has saved states from other settings. They are not used, and stay until the phase finishes.`;
    job.emit({ type: "warning", message });
  }
  await states.restore(learner, job);
  const resumedAfter = learner.snapshot.steps.length;
  if (resumedAfter > 0 && !work.wasTried)
    job.emit({ type: "info", message: `Resuming ${label} after step ${resumedAfter}` });

  let saved = { steps: resumedAfter, at: Date.now() };
  const bests = (): number[] => (patience ? bestSteps(learner.snapshot.steps).slice(-2) : []);
  async function save(): Promise<void> {
    const steps = learner.snapshot.steps.length;
    if (steps > saved.steps) await states.save(learner, bests());
    saved = { steps, at: Date.now() };
  }
  const skipsLastSave = Boolean(work.handsOverAtOnce) && !patience && learner.handsOverQuickly;
  async function observe(): Promise<void> {
    for (const observer of observers) await observer({ snapshot: learner.snapshot, batches, loaded: learner.loaded });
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
      const step = at(learner.snapshot.steps, learner.snapshot.steps.length - 1);
      await logStep(folder, step);
      job.emit({ type: "step", phase: label, steps: batches.length, ...step });
      await observe();
      const isDue = step.step % training.settings.saveEvery === 0 || Date.now() - saved.at >= SAVE_AFTER_MS;
      const isSkipped = skipsLastSave && step.step === batches.length;
      if ((isDue && !isSkipped) || bests().includes(step.step)) await save();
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
  const kept = bests().at(-1) ?? steps.length;
  const rewind = (): Promise<boolean> => states.restore(learner, job, kept);
  if (kept === steps.length || (await rewind())) return { learner, steps, rewind };
  // Only training again can bring back a best state that was lost.
  await removeStates(folder);
  return train(work, context);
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
  const kept = learner.snapshot.steps.length;
  if (kept < steps.length)
    job.emit({ type: "info", message: `${work.label} was best after step ${kept} of ${steps.length}` });
  const handed = await learner.handOver(work.folder.root);
  if (handed.shortfall) job.emit({ type: "warning", message: handed.shortfall });
  return recordOf(work.training, handed, learner.examples.length, kept);
}
