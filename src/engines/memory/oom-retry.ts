import type { Job } from "../../support/job.js";
import { type BaseEngine, OutOfMemoryError } from "../contract.js";

/** Repeats `work` with less memory each time until it fits. `work` must begin from a clean gradient. */
export async function withOomRetry<Result>(engine: BaseEngine, job: Job, work: () => Promise<Result>): Promise<Result> {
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
