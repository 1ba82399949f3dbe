import { appendFile } from "node:fs/promises";
import { trainsWeights } from "../core/plan.js";
import { type Lesson, type Progress, train } from "../learn/learner.js";
import { EndpointError } from "../learn/reflector.js";
import { SavedStates } from "../store/saved-states.js";
import { appendStepEvent, writeStepEvents } from "../store/tensorboard.js";
import { sync, writeDurably } from "../support/durable.js";
import { StoppedError } from "../support/errors.js";
import { jsonLinesText } from "../support/json.js";
import { at } from "../support/lists.js";
import type { Context } from "./context.js";
import type { Assignment } from "./train-phase.js";

const SAVE_AFTER_MS = 10 * 60 * 1000;

/** Called before the first step that is taken, and after each. It may ask the engine, but changes nothing. */
export type Observer = (progress: Progress, lesson: Lesson) => Promise<void>;

/** Trains from the last saved state to the last step, saving on the way, at the end, and when stopped. */
export async function takeSteps(
  lesson: Lesson,
  { training, folder, parent, observers = [] }: Assignment,
  job: Context["job"],
): Promise<Progress> {
  const { label, schedule } = lesson;
  const engine = trainsWeights(training.identity.setup) ? lesson.engine : undefined;
  const states = new SavedStates(folder.states, training.id);
  if (await states.hasOthers()) {
    const message = `${label} has saved states from other settings. They are not used, and stay until the phase finishes.`;
    job.emit({ type: "warning", message });
  }
  let progress = (await states.restore(engine, job)) ?? { steps: [], memory: parent.memory };
  if (progress.steps.length > 0)
    job.emit({ type: "info", message: `Resuming ${label} after step ${progress.steps.length}` });
  // Steps taken after the state was saved are about to be taken again.
  await writeDurably(folder.steps, jsonLinesText(progress.steps));
  await writeStepEvents(folder.events, progress.steps);

  let saved = { steps: progress.steps.length, at: Date.now() };
  async function save(): Promise<void> {
    if (progress.steps.length > saved.steps) await states.save(engine, progress);
    saved = { steps: progress.steps.length, at: Date.now() };
  }

  try {
    // A stop may have come between the last saved step and what follows it.
    for (const observe of observers) await observe(progress, lesson);
    for await (progress of train(lesson, progress, job)) {
      const step = at(progress.steps, progress.steps.length - 1);
      await appendFile(folder.steps, jsonLinesText([step]));
      await appendStepEvent(folder.events, step);
      job.emit({ type: "step", phase: label, steps: schedule.steps, ...step });
      for (const observe of observers) await observe(progress, lesson);
      if (step.step % training.settings.saveEvery === 0 || Date.now() - saved.at >= SAVE_AFTER_MS) await save();
    }
  } catch (error) {
    // The step in flight has touched only gradients, which are no part of a state.
    if (error instanceof StoppedError || error instanceof EndpointError) await save();
    await states.settled();
    throw error;
  }
  await save();
  await states.settled();
  await sync(folder.steps);
  return progress;
}
