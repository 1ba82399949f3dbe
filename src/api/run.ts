// The main job, as the library offers it.

import type { ChainEvent } from "../chain/context.js";
import { takesAllPeriods } from "../recipe/intake.js";
import { withSources } from "../recipe/plan/given-checkpoints.js";
import type { RecipeSource } from "../recipe/read.js";
import { readForRun } from "../recipe/read-for-run.js";
import type { Recipe } from "../recipe/schema.js";
import type { GivenCheckpoints } from "../store/run/records.js";
import { RunFolder } from "../store/run/run-folder.js";
import { RunBusyError } from "../store/run/run-lock.js";
import { SweepFolder, sweepAt } from "../store/run/sweep.js";
import { type Events, eventsOf, type Job } from "../support/job.js";
import { type LiveOptions, withLivePage } from "./live/live-report.js";
import { type ResumeOptions, type RunResult, resumeRun, type StartOptions, startRun } from "./runs/one-run.js";
import { resumeSweep, startSweep } from "./runs/sweep.js";

export interface RunOptions extends ResumeOptions, LiveOptions {
  /** The run folder. By default `checkpoints/<name>`. */
  out?: string;
}

export type { RunResult };

export type RunEvents = Events<RunResult, ChainEvent>;

/** Another process is extending a chain with `periods: all`. Where a schedule starts the runs, that is no fault. */
export class AlreadyExtendingError extends RunBusyError {}

export async function runRecipe(
  recipe: RecipeSource,
  options: RunOptions & StartOptions,
  job: Job<ChainEvent>,
): Promise<RunResult> {
  const { draft, members, out } = await readForRun(recipe, options, job);
  const running = members
    ? startSweep(new SweepFolder(out), members, options, job)
    : startRun(new RunFolder(out), draft, undefined, options, job);
  return running.catch((error) => {
    if (!(error instanceof RunBusyError && takesAllPeriods(draft.recipe))) throw error;
    throw new AlreadyExtendingError(error.message);
  });
}

/** Prepares, trains, evaluates and reports. On a folder that has part of that, it does only the rest. */
export function run(recipe: RecipeSource, options: RunOptions = {}): RunEvents {
  return eventsOf<RunResult, ChainEvent>(options, (job) =>
    withLivePage({ recipe }, options, job, () => runRecipe(recipe, options, job)),
  );
}

/**
 * The gain of checkpoints trained elsewhere, on a recipe's held-out rows. Each is taken to have been trained up to
 * its entry in `periods`, or else the period of the recipe's phase with its name or its position.
 */
export function evaluate(
  checkpoints: string[],
  recipe: RecipeSource,
  options: Omit<RunOptions, keyof LiveOptions> & Pick<GivenCheckpoints, "periods"> = {},
): RunEvents {
  return eventsOf<RunResult, ChainEvent>(options, async (job) => {
    const { draft, out } = await readForRun(recipe, options, job, "-evaluate");
    const folder = new RunFolder(out);
    return startRun(folder, draft, withSources({ checkpoints, periods: options.periods }), options, job);
  });
}

/** Continues a run or a sweep from its folder. The recipe file may be gone, and once data is prepared, the filings. */
export function resume(path: string, options: ResumeOptions & LiveOptions = {}): RunEvents {
  return eventsOf<RunResult, ChainEvent>(options, async (job) => {
    const sweep = await sweepAt<Recipe>(path);
    const work = () => (sweep ? resumeSweep(sweep, options, job) : resumeRun(new RunFolder(path), options, job));
    return withLivePage({ folder: path }, options, job, work);
  });
}
