// What a writer has written, kept by content in blocks, so that each is written once and a kill loses one at most.

import { chunk, sumBy } from "es-toolkit";
import {
  type Assignment,
  requestsOf,
  type WriterContext,
  type WriterRequest,
  type Written,
  write,
  writerIdentity,
} from "../../core/generate/writer.js";
import type { UsedResult } from "../../core/learner.js";
import type { PlannedWriter } from "../../core/plan.js";
import { digest } from "../../support/files/hash.js";
import { type Job, type Meter, meter, throwIfStopped } from "../../support/job.js";
import { makeOnce } from "../shared.js";
import { storedResult } from "./results.js";
import type { RunFolder } from "./run-folder.js";

const BLOCK_STATEMENTS = 32;

/** Gives undefined where the work hasn't been done, and this command won't do it. */
export type Writing = (writer: PlannedWriter, assignment: Assignment) => Promise<Written | undefined>;

interface StoreContext {
  folder: RunFolder;
  job: Job;
}

function entryOf(writer: PlannedWriter, requests: WriterRequest[], samples: number, context: StoreContext) {
  return storedResult<Written>({ writtenBy: writerIdentity(writer), requests, samples }, context);
}

function blocksOf(assignment: Assignment): WriterRequest[][] {
  return assignment.samples > 0 ? chunk(requestsOf(assignment), BLOCK_STATEMENTS) : [];
}

function joined(blocks: Written[]): Written {
  return {
    replies: blocks.flatMap(({ replies }) => replies),
    tokens: sumBy(blocks, ({ tokens }) => tokens),
    deviceSeconds: sumBy(blocks, ({ deviceSeconds }) => deviceSeconds),
  };
}

/** Asks no model. Undefined unless all of it is stored. */
export async function readWritten(
  writer: PlannedWriter,
  assignment: Assignment,
  context: StoreContext,
): Promise<Written | undefined> {
  const blocks: Written[] = [];
  for (const requests of blocksOf(assignment)) {
    const { stored } = await entryOf(writer, requests, assignment.samples, context);
    if (!stored) return undefined;
    blocks.push(stored);
  }
  return joined(blocks);
}

/** Writes the blocks that aren't stored yet. The runs of a sweep get the same ones, even from an endpoint. */
export async function writeOnce(
  writer: PlannedWriter,
  assignment: Assignment,
  context: StoreContext & WriterContext & { shared: string | undefined },
): Promise<Written & UsedResult> {
  const { name, statements, samples } = assignment;
  const { session, shared, job } = context;
  const what = `writing ${name}`;
  const blocks: Written[] = [];
  const keys: string[] = [];
  let report: Meter | undefined;
  for (const requests of blocksOf(assignment)) {
    throwIfStopped(job);
    const { key, path, stored, store } = await entryOf(writer, requests, samples, context);
    keys.push(key);
    if (stored) {
      blocks.push(stored);
      continue;
    }
    const done = blocks.length * BLOCK_STATEMENTS;
    report ??= meter(job, `Writing ${name}`, "rows", statements.length, done);
    const block = await makeOnce({ shared, key, path, what }, job, async () => {
      const written = await session.supervise(what, () => write(writer, requests, samples, context));
      await store(written);
      return written;
    });
    blocks.push(block);
    report(done + requests.length);
  }
  return { ...joined(blocks), key: digest(keys).slice(0, 32), ...("endpoint" in writer && { atEndpoint: true }) };
}
