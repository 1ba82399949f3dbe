// A learner is a function of its starting state, its settings and its lessons, so it can be made again from those.

import type { LearnerFolder } from "../../store/learners/folder.js";
import { type FeedbackRecord, type LearnerRecord, takenBack } from "../../store/learners/records.js";
import { throwIfStopped } from "../../support/job.js";
import { type LearnerContext, ServedLearner } from "./learner.js";
import { checkKept, readLesson, repliesHolding } from "./lessons.js";
import type { ReadWriteLock } from "./lock.js";

/** After this many passes over feedback that came meanwhile, requests wait, so that a busy learner is caught too. */
const UNLOCKED_PASSES = 3;

export interface Rebuild {
  folder: LearnerFolder;
  lock: ReadWriteLock;
  /** The new learner's. */
  record: LearnerRecord;
  context: LearnerContext;
  /** The numbers of the feedbacks to leave out. */
  without: ReadonlySet<number>;
  signal: AbortSignal;
  /** Runs `work` with the new learner's state on the device. */
  onDevice(work: () => Promise<void>): Promise<void>;
  /** Called once most lessons are learned, while the old learner still answers. */
  onNearlyDone?(): Promise<void>;
  /** Called under the write lock, once the new learner has every lesson. */
  beforeSwap(): Promise<void>;
}

/**
 * Teaches a new learner in a folder of its own, while the old one goes on working, and then swaps it in. Returns the
 * ids of the replies that held a lesson that was left out.
 */
export async function rebuild(options: Rebuild): Promise<string[]> {
  const { folder, lock, record, context, without, signal, onDevice, onNearlyDone, beforeSwap } = options;
  const { model, job } = context;
  const readHistory = async (): Promise<FeedbackRecord[]> =>
    (await folder.readHistory()).map((feedback) => (without.has(feedback.t) ? takenBack(feedback) : feedback));
  function lessonOf(feedback: FeedbackRecord) {
    throwIfStopped({ signal });
    return readLesson(folder, feedback, model);
  }

  await checkKept(folder, await lock.read(readHistory), model);
  const learner = await ServedLearner.open(await folder.beginRebuild(record, job), record, context);
  const catchUp = (history: FeedbackRecord[]): Promise<void> => onDevice(() => learner.catchUp(history, lessonOf));
  try {
    for (let pass = 0; pass < UNLOCKED_PASSES; pass++) await catchUp(await lock.read(readHistory));
    await onNearlyDone?.();
    return await lock.write(async () => {
      await catchUp(await readHistory());
      const gone = (await folder.readFeedback()).filter(({ t }) => without.has(t));
      const replies = await repliesHolding(folder, gone);
      await beforeSwap();
      await folder.swapInRebuilt({ replies, firstStale: gone[0]?.t ?? 0 }, job);
      return replies;
    });
  } finally {
    await learner.leaveEngine();
    await folder.endRebuild(job);
  }
}
