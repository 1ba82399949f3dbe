// Gathers the rows that a training learns from.

import { omit, partition, range } from "es-toolkit";
import type { Example } from "../../core/learner.js";
import { kindOfFile } from "../../core/manifest.js";
import { type Training, trainsWeights } from "../../core/plan.js";
import type { Reader } from "../../core/rows.js";
import type { Case, PreparedTask } from "../../core/task.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { shuffled } from "../../support/random.js";
import { balanced } from "../losses/balance.js";
import { batchesOf } from "../schedule.js";

export async function examplesOf(training: Training, task: PreparedTask, reader: Reader, job: Job): Promise<Example[]> {
  const { identity, period, file, replayed } = training;
  const { setup, replay } = identity;

  /** A chat is one example, and a text as many as it has rows. */
  async function from(cases: AsyncIterable<Case> | Case[], most = Infinity): Promise<Example[]> {
    const examples: Example[] = [];
    for await (const own of cases) {
      throwIfStopped(job);
      if (examples.length >= most) break;
      const rows = trainsWeights(setup) || !("messages" in own) ? await task.rows(own, reader) : [];
      if ("messages" in own) examples.push({ ...own, rows });
      else {
        const piece = { ...omit(own, ["content_split"]), label: "", messages: [], partOf: own.id };
        for (const row of rows) examples.push({ ...piece, id: row.name, rows: [row] });
      }
    }
    return examples.slice(0, most);
  }

  const byPeriod: Case[][] = [];
  for (const other of replayed) {
    const cases: Case[] = [];
    for await (const own of task.cases({ period: other, kind: "train" })) cases.push(own);
    if (cases.length > 0) byPeriod.push(cases);
  }
  const { rows: wanted = 0 } = replay ?? {};
  const pools: Example[][] = [];
  for (const cases of replay?.byPeriod ? byPeriod : [byPeriod.flat()])
    pools.push(await from(shuffled(cases, setup.seed, "replay"), wanted));
  // The periods take turns, the latest first, and a small one starts again.
  const drawn = range(replay?.byPeriod ? wanted : at(pools, 0).length).map((turn) => {
    const pool = at(pools, pools.length - 1 - (turn % pools.length));
    return at(pool, Math.floor(turn / pools.length) % pool.length);
  });
  return [...(await from(task.cases({ period, kind: kindOfFile(file) }))), ...drawn];
}

/** Online, the period's own rows come in their order, and each block takes its share of the replayed ones. */
function onlineBatches(examples: Example[], { identity: { schedule, setup }, period }: Training): Example[][] {
  const [own, replayed] = partition(examples, (example) => example.period === period);
  let [read, drawn] = [0, 0];
  return batchesOf(own, schedule, setup.seed).map((batch) => {
    read += batch.length;
    const due = Math.floor((read * replayed.length) / own.length);
    const added = range(drawn, due).map((turn) => at(replayed, turn % replayed.length));
    drawn = due;
    return [...batch, ...added];
  });
}

/** Every step's rows. */
export function batchesFor(examples: Example[], training: Training): Example[][] {
  const { online, schedule, setup, balanced: isBalanced } = training.identity;
  const batches = online ? onlineBatches(examples, training) : batchesOf(examples, schedule, setup.seed);
  return isBalanced ? balanced(batches, examples, online !== undefined) : batches;
}
