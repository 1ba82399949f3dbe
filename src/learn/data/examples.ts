// The examples that a training learns from, their batches, and the openings of their texts.

import { omit, partition, range, sum, uniqBy } from "es-toolkit";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import type { Example } from "../../core/learner.js";
import { isCurrentAfter, kindOfFile } from "../../core/manifest.js";
import { type KeptDocument, placeOf } from "../../core/memory.js";
import { type Training, trainsWeights } from "../../core/plan.js";
import type { PromptContext } from "../../core/rows.js";
import type { Statement } from "../../core/statements.js";
import type { Case, CaseSet, PreparedTask } from "../../core/task.js";
import type { PhaseSetup } from "../../engines/contract.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { shuffled } from "../../support/random.js";
import { batchesOf } from "../schedule.js";

/** They have no tokens, since a method that studies them writes new rows at each step. */
async function statementExamples(periods: string[], task: PreparedTask, job: Job): Promise<Example[]> {
  const examples: Example[] = [];
  for (const period of periods) {
    for await (const line of task.cases({ period, kind: "statements" })) {
      throwIfStopped(job);
      examples.push({ id: line.id, period, label: "", messages: [], rows: [], statement: line as Statement });
    }
  }
  return examples;
}

/** A file's cases, less those that a cumulative corpus has of the `unlearned` periods. */
async function* casesWithout(unlearned: string[], set: CaseSet, task: PreparedTask): AsyncGenerator<Case> {
  const { parts = [] } = task.summary(set) ?? {};
  const isLeftOut = parts.flatMap(({ period, lines }) => Array<boolean>(lines).fill(unlearned.includes(period)));
  let position = 0;
  for await (const line of task.cases(set)) if (!isLeftOut[position++]) yield line;
}

export async function examplesOf(
  training: Training & { unlearned?: string[] },
  task: PreparedTask,
  promptContext: PromptContext,
  job: Job,
): Promise<Example[]> {
  const { identity, period, file, replayed, outdated = [], unlearned = [] } = training;
  const { setup, replay } = identity;
  const isCurrent = isCurrentAfter(outdated);
  if (kindOfFile(file) === "statements") {
    const examples = await statementExamples([period, ...replayed], task, job);
    return examples.filter((example) => isCurrent(example.period, example));
  }

  /** A chat is one example, and a text as many as it has rows. */
  async function examplesFrom(cases: AsyncIterable<Case> | Case[], most = Infinity): Promise<Example[]> {
    const examples: Example[] = [];
    for await (const line of cases) {
      throwIfStopped(job);
      if (examples.length >= most) break;
      const rows = trainsWeights(setup) || !("messages" in line) ? await task.rows(line, promptContext) : [];
      if ("messages" in line) examples.push({ ...line, rows });
      else {
        const piece = { ...omit(line, ["content_split"]), label: "", messages: [], partOf: line.id };
        for (const row of rows) examples.push({ ...piece, id: row.name, rows: [row] });
      }
    }
    return examples.slice(0, most);
  }

  const byPeriod: Case[][] = [];
  for (const other of replayed) {
    const cases: Case[] = [];
    for await (const line of task.cases({ period: other, kind: "train" })) if (isCurrent(other, line)) cases.push(line);
    if (cases.length > 0) byPeriod.push(cases);
  }
  // Corrections may have replaced all that there was to replay.
  const wanted = byPeriod.length > 0 ? (replay?.rows ?? 0) : 0;
  const pools: Example[][] = [];
  for (const cases of replay?.byPeriod ? byPeriod : [byPeriod.flat()])
    pools.push(await examplesFrom(shuffled(cases, setup.seed, "replay"), wanted));
  // The periods take turns, the latest first, and a small one starts again.
  const drawn = range(replay?.byPeriod ? wanted : at(pools, 0).length).map((turn) => {
    const pool = at(pools, pools.length - 1 - (turn % pools.length));
    return at(pool, Math.floor(turn / pools.length) % pool.length);
  });
  return [...(await examplesFrom(casesWithout(unlearned, { period, kind: kindOfFile(file) }, task))), ...drawn];
}

/** For a method that only indexes its rows. No model reads them, so they aren't tokenised. */
export async function unreadExamplesOf({ period, file }: Training, task: PreparedTask): Promise<Example[]> {
  const examples: Example[] = [];
  for await (const { id } of task.cases({ period, kind: kindOfFile(file) }))
    examples.push({ id, period, label: "", messages: [], rows: [] });
  return examples;
}

/** Online, the period's rows come in their order, and each block takes its share of the replayed ones. */
function onlineBatches(examples: Example[], { identity: { schedule, setup }, period }: Training): Example[][] {
  const [current, replayed] = partition(examples, (example) => example.period === period);
  let read = 0;
  let drawn = 0;
  return batchesOf(current, schedule, setup.seed).map((batch) => {
    read += batch.length;
    const due = Math.floor((read * replayed.length) / current.length);
    const added = range(drawn, due).map((turn) => at(replayed, turn % replayed.length));
    drawn = due;
    return [...batch, ...added];
  });
}

/**
 * `balanceClasses`: without it, the easiest thing to learn is the commonest class. Weights each row by the inverse of
 * its class's share of its period, so that the mean weight is 1. An online phase counts only the rows that it has been given so far.
 */
function balanced(batches: Example[][], examples: Example[], isOnline: boolean): Example[][] {
  const counted = new Set<Example>();
  const periods = new Map<string, Map<string, number>>();
  function count(example: Example): void {
    if (counted.has(example)) return;
    counted.add(example);
    const classes = periods.get(example.period) ?? new Map<string, number>();
    periods.set(example.period, classes.set(example.label, (classes.get(example.label) ?? 0) + 1));
  }
  function weighed(example: Example): Example {
    const classes = periods.get(example.period) ?? new Map<string, number>();
    const weight = sum([...classes.values()]) / (classes.size * (classes.get(example.label) ?? 1));
    return { ...example, weight, rows: example.rows.map((row) => ({ ...row, weight })) };
  }
  if (!isOnline) examples.forEach(count);
  return batches.map((batch) => {
    batch.forEach(count);
    return batch.map(weighed);
  });
}

/** The period's rows alone, in batches that leave the replayed share free for the method to fill. */
function batchesWithRoom(examples: Example[], { identity: { schedule, setup }, period, rows }: Training): Example[][] {
  const current = examples.filter((example) => example.period === period);
  const batchSize = Math.max(1, Math.round((schedule.batchSize * current.length) / rows));
  return batchesOf(current, { ...schedule, batchSize }, setup.seed);
}

/** Every step's rows. */
export function batchesFor(examples: Example[], training: Training): Example[][] {
  const { online, schedule, setup, replay, balanced: isBalanced } = training.identity;
  if (replay?.isChosen) return batchesWithRoom(examples, training);
  const batches = online ? onlineBatches(examples, training) : batchesOf(examples, schedule, setup.seed);
  return isBalanced ? balanced(batches, examples, online !== undefined) : batches;
}

/** An example's text, less any earlier documents that were put before it. */
export function textTokens({ rows }: Example): Int32Array {
  const { tokens, firstTarget } = at(rows, 0);
  return tokens.subarray(firstTarget - 1);
}

/** Each text's first piece. */
export function firstPieces(examples: Example[]): Example[] {
  return uniqBy(examples, ({ period, partOf }) => `${period} ${partOf}`);
}

/** The texts that have a subject and a date, with at most `most` tokens each. */
export async function documentsOf(
  examples: Example[],
  tokenizer: ChatTokenizer,
  most = Infinity,
): Promise<KeptDocument[]> {
  const documents: KeptDocument[] = [];
  for (const example of firstPieces(examples)) {
    const place = placeOf(example);
    const tokens = [...textTokens(example)].filter((id) => id !== tokenizer.endToken).slice(0, most);
    if (place) documents.push({ id: example.partOf ?? example.id, ...place, text: await tokenizer.decode(tokens) });
  }
  return documents;
}

/** The tokens that new tensors start from: for a prefix the corpus's first, over again if it is short. */
export function openingFor({ prefix, tttStart }: PhaseSetup, examples: Example[]): Int32Array | undefined {
  if (tttStart)
    return examples.map(textTokens).reduce((longest, text) => (text.length > longest.length ? text : longest));
  if (!prefix) return undefined;
  const tokens: number[] = [];
  for (let row = 0; tokens.length < prefix; row++) tokens.push(...textTokens(at(examples, row % examples.length)));
  return Int32Array.from(tokens.slice(0, prefix));
}
