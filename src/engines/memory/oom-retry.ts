import type { Job } from "../../support/job.js";
import { type Engine, OutOfMemoryError } from "../contract.js";

/** Repeats `work` with less memory each time until it fits. `work` must begin from a clean gradient. */
export async function withOomRetry<Result>(engine: Engine, job: Job, work: () => Promise<Result>): Promise<Result> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof OutOfMemoryError)) throw error;
      const change = await engine.reduceMemory();
      if (change === null) throw error;
      job.emit({ type: "warning", message: `Out of memory. Trying again with ${change}.` });
    }
  }
}

/** An engine's sampling, stopped by the job and tried again with less memory where it must be. */
export function samplerOf(engine: Engine, job: Job): Pick<Engine, "sample"> {
  return {
    sample: (prompts, decoding, options) =>
      withOomRetry(engine, job, () => engine.sample(prompts, decoding, { ...options, signal: job.signal })),
  };
}
