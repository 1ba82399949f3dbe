import { appendFile } from "node:fs/promises";
import type { Engine } from "../engines/contract.js";
import { type Lesson, train } from "../methods/train.js";
import type { Training } from "../recipe/plan.js";
import { appendStepEvent, writeStepEvents } from "../report/tensorboard.js";
import type { TrainingFolder } from "../store/run-folder.js";
import { jsonLinesText, sync, writeDurably } from "../support/durable.js";
import { StoppedError } from "../support/errors.js";
import type { Context } from "./context.js";
import { SavedStates } from "./saved-states.js";

const SAVE_AFTER_MS = 10 * 60 * 1000;

/** Trains from the last saved state to the last step, saving on the way, at the end, and when stopped. */
export async function takeSteps(
  engine: Engine,
  lesson: Lesson,
  training: Training,
  folder: TrainingFolder,
  job: Context["job"],
  afterStep: (step: number) => Promise<void>,
): Promise<void> {
  const { label, schedule } = lesson;
  const states = new SavedStates(folder.states, training.id);
  if (await states.hasOthers()) {
    const message = `${label} has saved states from other settings. They are not used, and stay until the phase finishes.`;
    job.emit({ type: "warning", message });
  }
  const steps = await states.restore(engine, job);
  if (steps.length > 0) job.emit({ type: "info", message: `Resuming ${label} after step ${steps.length}` });
  // Steps taken after the state was saved are about to be taken again.
  await writeDurably(folder.steps, jsonLinesText(steps));
  await writeStepEvents(folder.events, steps);

  let saved = { steps: steps.length, at: Date.now() };
  async function save(): Promise<void> {
    if (steps.length > saved.steps) await states.save(engine, steps);
    saved = { steps: steps.length, at: Date.now() };
  }

  try {
    // A stop may have come between the last saved step and what follows it.
    await afterStep(steps.length);
    for await (const step of train(engine, lesson, steps.length, job)) {
      steps.push(step);
      await appendFile(folder.steps, jsonLinesText([step]));
      await appendStepEvent(folder.events, step);
      job.emit({ type: "step", phase: label, steps: schedule.steps, ...step });
      await afterStep(step.step);
      if (step.step % training.settings.saveEvery === 0 || Date.now() - saved.at >= SAVE_AFTER_MS) await save();
    }
  } catch (error) {
    // The step in flight has touched only gradients, which are no part of a state.
    if (error instanceof StoppedError) await save();
    await states.settled();
    throw error;
  }
  await save();
  await states.settled();
  await sync(folder.steps);
}
