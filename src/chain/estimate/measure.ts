// Times a little of a run's work on the real engine, and scales it up.

import { randomUUID } from "node:crypto";
import { mean, omit, sumBy } from "es-toolkit";
import type { Example } from "../../core/learner.js";
import { type Schedule, type Training, trainsWeights } from "../../core/plan.js";
import type { State } from "../../core/state.js";
import type { CaseSet } from "../../core/task.js";
import { answerBlock, asQuestion, blocks, samplingFor } from "../../evaluate/answer.js";
import type { EvaluationContext } from "../../evaluate/context.js";
import { batchesFor } from "../../learn/data/examples.js";
import { MethodLearner } from "../../learn/learner.js";
import { SavedStates } from "../../store/run/saved-states.js";
import { phaseCheckpoint } from "../../store/run/training.js";
import { at } from "../../support/lists.js";

/** A sample is doubled until it takes this long, since a few rows leave a device half idle. */
const ENOUGH_SECONDS = 3;
const SAMPLED_BATCHES = 100;

export async function timed<Result>(work: () => Promise<Result>): Promise<[seconds: number, Result]> {
  const startedAt = performance.now();
  const result = await work();
  return [(performance.now() - startedAt) / 1000, result];
}

/** The seconds that the largest sample took, and its size. `max` is the size of a real batch. */
async function doubling(min: number, max: number, work: (size: number) => Promise<unknown>) {
  for (let size = Math.min(min, max); ; size = Math.min(2 * size, max)) {
    const [seconds] = await timed(() => work(size));
    if (seconds >= ENOUGH_SECONDS || size === max) return { seconds, size };
  }
}

/** Attention makes a long row's tokens dearer. The rows that come first here cost what the average token does. */
function typicalFirst<Item>(items: Item[], lengthOf: (item: Item) => number): Item[] {
  const typical = sumBy(items, (item) => lengthOf(item) ** 2) / sumBy(items, lengthOf);
  return items.toSorted((a, b) => Math.abs(lengthOf(a) - typical) - Math.abs(lengthOf(b) - typical));
}

const tokensOf = (rows: { tokens: Int32Array }[]): number => sumBy(rows, ({ tokens }) => tokens.length);

/** What the stateless model reads of a set. Loss by position is measured on the first row of each text. */
export function tokensIn(set: CaseSet, { task, plan }: Pick<EvaluationContext, "task" | "plan">): number {
  const { tokens = 0, filings = 0 } = task.summary(set) ?? {};
  return set.kind === "eval-corpus" ? Math.min(tokens, filings * plan.data.maxTokens) : tokens;
}

/** Seconds for each token that `tokensIn` counts, including the time that the state's memory adds. */
export async function secondsToAnswer(state: State, set: CaseSet, context: EvaluationContext): Promise<number> {
  const { task, recipe, session, job } = context;
  const { engine, tokenizer } = await session.load(state);
  const policy = { engine, tokenizer, memory: state.memory, job };
  const sampling = samplingFor(task.scoring(set), recipe);
  async function* questions() {
    for await (const row of task.cases(set)) {
      const question = await asQuestion(row, sampling !== null, policy, task);
      const bare = await asQuestion(row, sampling !== null, { tokenizer, memory: {} }, task);
      if (set.kind !== "eval-corpus") yield { ...question, bare: bare.tokens };
      else yield { ...question, rows: question.rows.slice(0, 1), bare: tokensOf(bare.rows.slice(0, 1)) };
    }
  }
  const { processes } = engine.info;
  const source = blocks(questions(), processes);
  const { value: firstBlock } = await source.next().finally(() => source.return());
  const sample = typicalFirst(firstBlock ?? [], ({ bare }) => bare);
  const ask = (block: typeof sample) =>
    answerBlock(policy, block, sampling, { fastWeights: recipe.evaluate.fastWeights });
  // No row is asked twice, since the prefix cache would speed it up. The first call also warms up the engine.
  let taken = sample.splice(0, 1);
  let [seconds] = await timed(() => ask(taken));
  for (let size = processes; sample.length >= taken.length; size *= 2) {
    taken = sample.splice(0, size);
    [seconds] = await timed(() => ask(taken));
    if (seconds >= ENOUGH_SECONDS) break;
  }
  return seconds / sumBy(taken, ({ bare }) => bare);
}

export interface Pace {
  /** Before the first step, with the model loaded. */
  start: number;
  /** For each of the training's `tokens`, and for each step besides. */
  token: number;
  step: number;
  /** For each write, where the weights change only now and then. */
  change: number;
  save: number;
  /** Writing the checkpoint, checking it and loading it. */
  handOver: number;
}

type StepPace = Pick<Pace, "token" | "step" | "change">;

/** A method that samples is timed on whole steps. One that asks no model is run to its end, to get its real memory. */
async function paceOfSampling(learner: MethodLearner, batches: Example[][]): Promise<StepPace> {
  const seconds: number[] = [];
  for (const batch of batches) {
    seconds.push((await learner.learn(batch)).seconds);
    const { steps, done } = learner.snapshot;
    if (done || (steps.length >= 2 && steps.some(({ tokens }) => tokens > 0))) break;
  }
  return { token: 0, step: mean(seconds), change: 0 };
}

/** Changes `schedule`, which the learner holds, in order to time steps with and without a weight update. */
async function paceOfImitating(learner: MethodLearner, batches: Example[][], schedule: Schedule): Promise<StepPace> {
  const sample = typicalFirst(batches.slice(0, SAMPLED_BATCHES).flat(), ({ rows }) => tokensOf(rows));
  const isPeriodic = schedule.changesEvery !== undefined;
  if (isPeriodic) schedule.changesEvery = Infinity;
  // The first step compiles, and makes the optimiser's state.
  await learner.learn(sample.slice(0, 1));
  const { seconds, size } = await doubling(learner.loaded.engine.info.processes, at(batches, 0).length, (rows) =>
    learner.learn(sample.slice(0, rows)),
  );
  // With next to no tokens, a step is only what every step pays.
  const stub = [{ ...at(sample, 0), rows: [{ name: "stub", tokens: Int32Array.of(0, 0), firstTarget: 1 }] }];
  const step = Math.min(seconds, (await learner.learn(stub)).seconds);
  if (isPeriodic) schedule.changesEvery = 1;
  const change = isPeriodic ? Math.max(0, (await learner.learn(stub)).seconds - step) : 0;
  return { token: (seconds - step) / sumBy(sample.slice(0, size), ({ rows }) => tokensOf(rows)), step, change };
}

/** Takes a few steps in a scratch folder. The state that it returns has new weights only if it `writes`. */
export async function paceOf(
  { label, planned, parent, writes }: { label: string; planned: Training; parent: State; writes: boolean },
  context: EvaluationContext,
): Promise<{ pace: Pace; state: State }> {
  // Constant, since these steps may be more than the phase has.
  const schedule: Schedule = { ...planned.identity.schedule, schedule: "constant" };
  const training = { ...omit(planned, ["writer"]), identity: { ...omit(planned.identity, ["kl"]), schedule } };
  const folder = context.folder.training(randomUUID());
  await context.session.load(parent);
  const [start, learner] = await timed(() => MethodLearner.start({ label, training, parent, folder }, context));
  const batches = batchesFor(learner.examples, training);
  const imitates = learner.tokensIn([]) !== undefined && trainsWeights(training.identity.setup);
  const steps = await (imitates ? paceOfImitating(learner, batches, schedule) : paceOfSampling(learner, batches));
  if (!writes) {
    const state = { ...parent, label, memory: learner.snapshot.memory };
    return { pace: { start, ...steps, save: 0, handOver: 0 }, state };
  }

  const states = new SavedStates(folder, training.id);
  const [save] = await timed(() => states.save(learner, []).then(() => states.settled()));
  // With `carry: period`, a phase ends by reading all its rows once more.
  const unread = Reflect.get(training.settings, "carry") === "period" ? learner.examples.splice(1) : [];
  const [seconds, { digest, sha256, ttt = null, memory, finishing }] = await timed(() => learner.handOver(folder.root));
  const reading = finishing ? finishing.deviceSeconds / learner.loaded.engine.info.processes / finishing.tokens : 0;
  const handOver = seconds + reading * sumBy(unread, ({ rows }) => tokensOf(rows));
  const checkpoint = digest ? phaseCheckpoint({ folder, parent }, { digest, sha256, ttt }) : undefined;
  const state = { label, memory, checkpoint: checkpoint ?? parent.checkpoint };
  return { pace: { start, ...steps, save, handOver }, state };
}
