// Asks a loaded model about rows.

import { pick, sumBy } from "es-toolkit";
import { type Policy, rollout, type Sampling } from "../core/generate/rollout.js";
import { leadOf } from "../core/memory.js";
import { DEFAULT_NEW_TOKENS, type PromptContext, targetsOf } from "../core/rows.js";
import { DEFAULT_REPLY_WORDS, type Scoring, spellings } from "../core/scoring.js";
import type { Answer, Case, Episode, PreparedTask } from "../core/task.js";
import {
  type CallOptions,
  type FastWeightStart,
  NotFiniteError,
  type Scorer,
  type Switches,
  tokensRead,
} from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import { at } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import type { EvaluateSettings } from "./settings.js";
import { copiedTargets, lossesOf } from "./text-loss.js";

const SAMPLING_TEMPERATURE = 0.6;
/** Room for an answer that is a little longer than the longest right one. */
const SPARE_TOKENS = 4;
/** Room for a model that doesn't know the format to reach its answer, unless the recipe lowers the limit. */
const SENTENCE_TOKENS = 48;
const TOKENS_PER_WORD = 1.5;
/** A schema dictates the white space, and hurries a reply through the last quarter of its tokens. */
const ROOM_WITH_SCHEMA = 2;
/** The most that one call answers, for each process. */
const BLOCK = { rows: 64, tokens: 16_384 };

/** All that decides an answer, besides the model and the prompt. */
export interface AnswerSettings extends Required<Sampling> {
  seed: number;
  /** The JSON schema that replies are held to. */
  schema?: object;
}

export function answerSettingsOf(
  settings: EvaluateSettings,
  seed: number,
  { scorer, labels, answerTokens, schema, formatAside, replyWords = DEFAULT_REPLY_WORDS }: Scoring,
): AnswerSettings {
  const { samples, temperature = samples > 1 ? SAMPLING_TEMPERATURE : 0, topP } = settings;
  const spare = formatAside && settings.maxNewTokens >= DEFAULT_NEW_TOKENS ? SENTENCE_TOKENS : SPARE_TOKENS;
  const needed = (answerTokens ? answerTokens + spare : 0) * (schema ? ROOM_WITH_SCHEMA : 1);
  const isSetByWords = scorer === "contains" && settings.maxNewTokens === DEFAULT_NEW_TOKENS;
  const limit = isSetByWords ? Math.ceil(TOKENS_PER_WORD * replyWords) : settings.maxNewTokens;
  const maxNewTokens = Math.max(limit, needed);
  const labelSpellings = (labels ?? []).map((label) => (scorer === "choice" ? [label] : spellings(label)));
  return { samples, maxNewTokens, temperature, topP, seed, labels: labelSpellings, ...(schema && { schema }) };
}

/** Null for a set that is scored by loss. */
export function samplingFor(scoring: Scoring, { evaluate, seed }: { evaluate: EvaluateSettings; seed: number }) {
  return scoring.scorer === "loss" ? null : answerSettingsOf(evaluate, seed, scoring);
}

function requireFinite(answered: Answer): Answer {
  if (Number.isFinite(answered.split?.wholeLoss ?? answered.loss ?? answered.pLabel ?? 0)) return answered;
  throw new NotFiniteError(`The model's scores for ${answered.id} aren't finite.`);
}

export async function answer(
  policy: Policy,
  questions: { id: string; episode: Pick<Episode, "prompt" | "schema">; lead?: FastWeightStart }[],
  { seed, ...sampling }: AnswerSettings,
  options: CallOptions & Switches,
): Promise<Answer[]> {
  // A row has the same seed in every arm, so that luck in sampling largely cancels from a paired gain.
  const episodes = questions.map(({ id, episode, lead }) => ({ episode, lead, seed: seedFrom(seed, "answer", id) }));
  return (await rollout(policy, episodes, sampling, options)).map(({ prompt, samples, ...probabilities }, row) =>
    requireFinite({
      id: at(questions, row).id,
      outputs: samples.map(({ output }) => output),
      ...probabilities,
      read: prompt.length,
      written: sumBy(samples, ({ tokens }) => tokens.length),
    }),
  );
}

/** Samples the answers or, with no `sampling`, measures the loss per target token, and for each `positionTokens` of them. */
export async function answerBlock(
  policy: Policy & { engine: Scorer },
  questions: Question[],
  sampling: AnswerSettings | null,
  { positionTokens, ...options }: CallOptions & Switches & { positionTokens?: number },
): Promise<Answer[]> {
  if (sampling) return answer(policy, questions, sampling, options);
  const { engine, job } = policy;
  const scored = questions.flatMap(({ rows }) =>
    rows.map((row) => {
      const indexes = Int32Array.from(targetsOf(row));
      const targets = {
        positions: indexes.map((index) => index - 1),
        tokens: indexes.map((index) => at(row.tokens, index)),
      };
      return { ...pick(row, ["tokens", "earlier", "fresh"]), targets };
    }),
  );
  const scores = await withOomRetry(engine, job, () => engine.score(scored, { ...options, signal: job.signal }));
  return questions.map(({ id, rows, copied }) => {
    const logprobs = scores.splice(0, rows.length).flatMap((row) => [...row]);
    return requireFinite({ id, outputs: [], ...lossesOf(logprobs, copied, positionTokens), written: 0 });
  });
}

/** A case as the tokens that a state is given: a prompt if it `isSampled`, and else the rows whose loss is measured. */
export async function asQuestion(row: Case, isSampled: boolean, promptContext: PromptContext, task: PreparedTask) {
  const episode = isSampled ? task.open(row) : undefined;
  const prompt = (await episode?.prompt(promptContext)) ?? new Int32Array();
  const rows = isSampled ? [] : await task.scoredRows(row, promptContext);
  const lead = isSampled ? await leadOf(row, promptContext.memory, promptContext.tokenizer) : {};
  return {
    id: row.id,
    lead,
    episode: { prompt: async () => prompt, schema: episode?.schema },
    rows,
    copied: await copiedTargets(row, promptContext.tokenizer),
    tokens: sumBy([{ tokens: prompt, ...lead }, ...rows], tokensRead),
    opening: rows[0]?.tokens ?? prompt,
  };
}

export type Question = Awaited<ReturnType<typeof asQuestion>>;

function commonPrefixLength(first: Int32Array, second: Int32Array): number {
  const mismatch = first.findIndex((token, index) => token !== second[index]);
  return mismatch < 0 ? first.length : mismatch;
}

/**
 * Rows in one batch affect each other's rounding, so blocks end at the same rows however often a run stops.
 * The prefix of its `opening` that a row shares with the next, such as a long memory, is read once and isn't counted.
 */
export async function* blocks<Row extends { tokens: number; opening: Int32Array }>(
  rows: AsyncIterable<Row>,
  processes: number,
): AsyncGenerator<Row[], void> {
  let block: Row[] = [];
  let tokens = 0;
  for await (const row of rows) {
    const last = block.at(-1);
    if (last) tokens += last.tokens - commonPrefixLength(last.opening, row.opening);
    const isFull = block.length >= processes * BLOCK.rows || tokens >= processes * BLOCK.tokens;
    // A block is a multiple of the processes, so that none waits while another reads one more long row.
    if (isFull && block.length % processes === 0) {
      yield block;
      block = [];
      tokens = 0;
    }
    block.push(row);
  }
  if (block.length > 0) yield block;
}
