// Gathers the rows that a training learns from.

import type { Example } from "../core/learner.js";
import { kindOfFile } from "../core/manifest.js";
import { type Training, trainsWeights } from "../core/plan.js";
import type { Reader } from "../core/rows.js";
import type { Case, Task } from "../core/task.js";
import { type Job, throwIfStopped } from "../support/job.js";
import { shuffled } from "../support/random.js";
import { balanced } from "./balance.js";
import { batchesOf } from "./schedule.js";

export async function examplesOf(training: Training, task: Task, reader: Reader, job: Job): Promise<Example[]> {
  const { identity, period, file, replayed } = training;
  const { setup, replay } = identity;

  /** A chat is one example, and a text as many as it has rows. */
  async function from(cases: AsyncIterable<Case> | Case[], most = Infinity): Promise<Example[]> {
    const examples: Example[] = [];
    for await (const own of cases) {
      throwIfStopped(job);
      if (examples.length >= most) break;
      const rows = trainsWeights(setup) ? await task.rows(own, reader) : [];
      const piece = { label: "", messages: [], period: own.period, labelDate: own.labelDate, partOf: own.id };
      if ("messages" in own) examples.push({ ...own, rows });
      else for (const row of rows) examples.push({ ...piece, id: row.name, rows: [row] });
    }
    return examples.slice(0, most);
  }

  const earlier: Case[] = [];
  for (const other of replayed) for await (const own of task.cases({ period: other, kind: "train" })) earlier.push(own);
  return [
    ...(await from(task.cases({ period, kind: kindOfFile(file) }))),
    ...(await from(shuffled(earlier, setup.seed, "replay"), replay?.rows ?? 0)),
  ];
}

/** Every step's rows. */
export function batchesFor(examples: Example[], { identity }: Training): Example[][] {
  const batches = batchesOf(examples, identity.schedule, identity.setup.seed);
  return identity.balanced ? balanced(batches, examples, identity.online !== undefined) : batches;
}
