import type { RecipeSource } from "../../recipe/read.js";
import { readForRun } from "../../recipe/read-for-run.js";
import { isOnlineFolder } from "../../report/online/write.js";
import { RunFolder } from "../../store/run/run-folder.js";
import { InputError } from "../../support/errors.js";
import { type Events, eventsOf, type Job, type JobOptions, untilStopped } from "../../support/job.js";
import { status } from "../status.js";

export interface LiveOptions {
  /** Serves a page on loopback that follows the run, until the run ends. */
  live?: boolean;
  /** Of that page. By default a free one. */
  port?: number;
}

export type LiveEvent = { type: "listening"; url: string };

/** Imported on use, so that other commands don't load the HTTP library. */
const server = () => import("./server.js");

/** Does `work`, with the live page of its run beside it if the options ask for one. */
export async function withLivePage<Result>(
  run: { folder: string } | { recipe: RecipeSource; isWatched?: boolean },
  options: LiveOptions & { out?: string; set?: string[] },
  job: Job,
  work: () => Promise<Result>,
): Promise<Result> {
  if (!options.live) return work();
  const folder = "folder" in run ? run.folder : (await readForRun(run.recipe, options, { ...job, emit() {} })).out;
  // A watcher makes no folder until a period is complete.
  const untilBegun = "recipe" in run && run.isWatched ? "Waiting for data" : undefined;
  // Without the signal, since the page must still be able to read that the run has stopped.
  return (await server()).servingLivePage(folder, { port: options.port, untilBegun }, (url) => {
    job.emit({ type: "info", message: `The live page is at ${url}` });
    return work();
  });
}

/** Yields the address of a page that follows a run or a sweep, and serves it until it is stopped. It writes nothing. */
export function liveReport(
  path: string,
  options: JobOptions & Pick<LiveOptions, "port"> = {},
): Events<void, LiveEvent> {
  return eventsOf<void, LiveEvent>(options, async (job) => {
    const { phases, runs } = await status(path, job);
    if (isOnlineFolder(new RunFolder(path).root) || (phases.length === 0 && runs.some(({ learner }) => learner)))
      throw new InputError(`${path} has no chain to follow. Leave out --live.`);
    await (await server()).servingLivePage(path, { port: options.port, signal: job.signal }, async (url) => {
      job.emit({ type: "listening", url });
      await untilStopped(job);
    });
  });
}
