// Keeps a chain up to date with its files, by running its recipe again whenever they or the calendar call for it.

import type { ChainEvent } from "../chain/context.js";
import { lookAtFiles, stampOf, takesAllPeriods, watchSettingsOf } from "../recipe/intake.js";
import type { RecipeSource } from "../recipe/read.js";
import { readForRun } from "../recipe/read-for-run.js";
import { ReplaceError } from "../recipe/replacements.js";
import { finishedPhases, readRunRecord } from "../store/run/records.js";
import { RunFolder } from "../store/run/run-folder.js";
import { RunBusyError } from "../store/run/run-lock.js";
import { WatchMark } from "../store/run/watch-mark.js";
import { InputError, messageOf, StoppedError } from "../support/errors.js";
import { digest } from "../support/files/hash.js";
import { type Events, eventsOf, type Job, type JobEvent, pause } from "../support/job.js";
import { briefly, duration } from "../support/words.js";
import { NothingCompleteError } from "../tasks/intake/intake.js";
import { withLivePage } from "./live/live-report.js";
import { type RunOptions, type RunResult, runRecipe } from "./run.js";

const LONGEST_BACK_OFF_SECONDS = 3600;

export type WatchEvent =
  /** A run has ended, and the chain has all that is complete. */
  | { type: "ran"; result: RunResult }
  /** A run has failed. `unfinished` are the planned phases that it leaves to be done. */
  | { type: "failed"; error: unknown; unfinished: string[]; retrySeconds: number };

/** Doubles with each failure in a row. */
export function backOffSeconds(failures: number, poll: number): number {
  return Math.max(poll, Math.min(LONGEST_BACK_OFF_SECONDS, poll * 2 ** failures));
}

async function unfinishedPhases(out: string): Promise<string[]> {
  const folder = new RunFolder(out);
  const plan = (await readRunRecord(folder))?.plan ?? null;
  const finished = await finishedPhases(folder, plan);
  return (plan?.phases ?? []).slice(finished.length).map(({ name }) => name);
}

function failureText({ error, unfinished, retrySeconds }: Extract<WatchEvent, { type: "failed" }>): string {
  const blocked =
    unfinished.length > 0 ? [`The chain can't pass ${briefly(unfinished)}. Mend or remove the files at fault.`] : [];
  return [messageOf(error), ...blocked, `Trying again in ${duration(retrySeconds)}.`].join("\n");
}

/** Every run warns again of all that is still so. This leaves out what the run before it said. */
function withoutRepeatedWarnings(job: Job<ChainEvent>): () => Job<ChainEvent> {
  let said = new Set<string>();
  return () => {
    const saidBefore = said;
    said = new Set();
    function emit(event: JobEvent | ChainEvent): void {
      if (event.type === "warning") said.add(event.message);
      if (event.type !== "warning" || !saidBefore.has(event.message)) job.emit(event);
    }
    return { ...job, emit };
  };
}

async function readWatched(source: RecipeSource, options: RunOptions, job: Job) {
  const { draft, out } = await readForRun(source, options, { ...job, emit() {} });
  if (draft.problems.any) throw draft.problems.error();
  if (!takesAllPeriods(draft.recipe))
    throw new InputError("Only a chain of documents or filings with periods: all can be watched. Give a phase that.");
  return { recipe: draft.recipe, out };
}

async function keepRunning(
  source: RecipeSource,
  options: RunOptions,
  mark: WatchMark,
  job: Job<ChainEvent | WatchEvent>,
) {
  let watched = await readWatched(source, options, job);
  const nextJob = withoutRepeatedWarnings(job);
  let { replace = false } = options;
  let isFirstRun = true;
  let failures = 0;
  /** The recipe and the files that the last run began with, and when to run again even if they are the same. */
  let last: { recipe?: string; files?: string; retryAt?: number; waitsForRetry?: boolean } = {};

  async function look(): Promise<{ recipe: string; files: string }> {
    watched = await readWatched(source, options, job);
    return { recipe: digest(watched.recipe), files: stampOf(await lookAtFiles(watched.recipe, job)) };
  }

  async function runIfDue(): Promise<void> {
    const isRetryDue = performance.now() >= (last.retryAt ?? Infinity);
    const isBackingOff = last.retryAt !== undefined && !isRetryDue;
    const now = await look().catch((error) => {
      // This was the last failure too, or it can wait for the next try.
      if (!isBackingOff) throw error;
    });
    if (!now) return;
    const hasChanged = now.recipe !== last.recipe || (now.files !== last.files && !last.waitsForRetry);
    if (!hasChanged && !isRetryDue) return;
    last = now;
    const runJob = nextJob();
    function emit(event: JobEvent | ChainEvent): void {
      // `replace` is for what had changed when the user gave it, and that is settled once there is a plan.
      if (event.type === "plan") replace = false;
      if (event.type === "plan") mark.note(watched.out);
      runJob.emit(event);
    }
    const result = await runRecipe(source, { ...options, replace, watched: true }, { ...runJob, emit });
    failures = result.onAcceptFailures.length > 0 ? failures + 1 : 0;
    // The next run tries the user's command again.
    if (failures > 0)
      last.retryAt = performance.now() + 1000 * backOffSeconds(failures, watchSettingsOf(watched.recipe).poll);
    mark.note(watched.out);
    job.emit({ type: "ran", result });
  }

  async function planRetry(error: unknown): Promise<void> {
    if (error instanceof StoppedError || (isFirstRun && error instanceof ReplaceError)) throw error;
    const { poll } = watchSettingsOf(watched.recipe);
    if (error instanceof RunBusyError || error instanceof NothingCompleteError) {
      nextJob().emit({ type: "warning", message: error.message });
      mark.note(watched.out);
      if (error instanceof RunBusyError) last = {};
      return;
    }
    const retrySeconds = backOffSeconds(++failures, poll);
    // New files may mend bad input. After any other failure, a busy folder would have it train and fail without pause.
    const waitsForRetry = !(error instanceof InputError);
    last = { ...last, retryAt: performance.now() + 1000 * retrySeconds, waitsForRetry };
    const unfinished = await unfinishedPhases(watched.out).catch(() => []);
    const failure = { type: "failed", error, unfinished, retrySeconds } as const;
    job.emit({ type: "warning", message: failureText(failure) });
    mark.note(watched.out, failureText(failure));
    job.emit(failure);
  }

  while (!job.signal.aborted) {
    await runIfDue().catch(planRetry);
    if (isFirstRun) job.emit({ type: "info", message: "Watching for new files. Ctrl-C stops." });
    isFirstRun = false;
    // Only a stop ends the pause early, and with nothing in hand that is no error.
    await pause(watchSettingsOf(watched.recipe).poll, job).catch(() => {});
  }
}

/**
 * Runs a recipe with `periods: all` until it is stopped. It holds no engine and no lock between runs. A stop between
 * them ends it with `done`, and one during a run with a StoppedError.
 */
export function watch(recipe: RecipeSource, options: RunOptions = {}): Events<void, ChainEvent | WatchEvent> {
  return eventsOf<void, ChainEvent | WatchEvent>(options, (job) => {
    const mark = new WatchMark();
    const work = () => keepRunning(recipe, options, mark, job).finally(() => mark.release());
    return withLivePage({ recipe, isWatched: true }, options, job, work);
  });
}
