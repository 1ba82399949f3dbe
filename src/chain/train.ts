// Feeds a learner one training's batches, from its last saved state to its hand-over.

import type { Observer } from "../evaluate/observer.js";
import { batchesFor } from "../learn/examples.js";
import { MethodLearner } from "../learn/learner.js";
import { trainingMeter } from "../learn/progress.js";
import { EndpointError } from "../learn/reflector.js";
import type { Assignment } from "../learn/weights.js";
import type { PhaseRecord } from "../store/records.js";
import { SavedStates } from "../store/saved-states.js";
import { logStep, restartStepLog, syncStepLog } from "../store/step-log.js";
import { recordTraining } from "../store/training.js";
import { StoppedError } from "../support/errors.js";
import { throwIfStopped } from "../support/job.js";
import { OwnCodeError } from "../support/own-code/process.js";
import type { Context } from "./context.js";

const SAVE_AFTER_MS = 10 * 60 * 1000;

export interface TrainingWork extends Assignment {
  observers: Observer[];
}

export async function train(work: TrainingWork, context: Context): Promise<PhaseRecord> {
  const { label, training, folder, parent, observers } = work;
  const { id, identity, settings } = training;
  const { job } = context;
  const loaded = await context.session.load(parent);
  const learner = await MethodLearner.start(work, loaded, context);
  const batches = batchesFor(learner.examples, training);

  const states = new SavedStates(folder, id);
  if (await states.hasOthers()) {
    const message = `${label} has saved states from other settings. They are not used, and stay until the phase finishes.`;
    job.emit({ type: "warning", message });
  }
  await states.restore(learner, job);
  const resumedAfter = learner.snapshot.steps.length;
  if (resumedAfter > 0) job.emit({ type: "info", message: `Resuming ${label} after step ${resumedAfter}` });
  await restartStepLog(folder, learner.snapshot.steps);

  let saved = { steps: resumedAfter, at: Date.now() };
  async function save(): Promise<void> {
    const steps = learner.snapshot.steps.length;
    if (steps > saved.steps) await states.save(learner);
    saved = { steps, at: Date.now() };
  }
  async function observe(): Promise<void> {
    for (const observer of observers) await observer({ snapshot: learner.snapshot, batches, loaded });
  }

  try {
    // A stop may have come between the last saved step and what follows it.
    await observe();
    const progress = trainingMeter(
      label,
      batches.map((batch) => learner.tokensIn(batch)),
      resumedAfter,
      job,
    );
    for (const batch of batches.slice(resumedAfter)) {
      if (learner.snapshot.done) break;
      throwIfStopped(job);
      const step = await learner.learn(batch, progress.during);
      progress.after(step);
      await logStep(folder, step);
      job.emit({ type: "step", phase: label, steps: batches.length, ...step });
      await observe();
      if (step.step % settings.saveEvery === 0 || Date.now() - saved.at >= SAVE_AFTER_MS) await save();
    }
    await save();
  } catch (error) {
    // The step in flight has touched only gradients, which are no part of a state.
    if ([StoppedError, EndpointError, OwnCodeError].some((kind) => error instanceof kind)) await save();
    throw error;
  } finally {
    await states.settled();
  }
  await syncStepLog(folder);

  const handed = await learner.handOver();
  if (handed.shortfall) job.emit({ type: "warning", message: handed.shortfall });
  const [rows, steps] = [learner.examples.length, learner.snapshot.steps.length];
  const record = { id, identity, settings, rows, ...handed, pruned: false, steps };
  await recordTraining(folder, record);
  return record;
}
