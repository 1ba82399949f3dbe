// Asks a loaded model about rows.

import { mean, sum } from "es-toolkit";
import { type TokenRow, targetsOf } from "../core/rows.js";
import type { ChatTokenizer } from "../core/tokenizer.js";
import type { CallOptions, Decoding, Engine, Switches } from "../engines/contract.js";
import { GainchainError } from "../support/errors.js";
import { at } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import { type Scoring, spellings } from "../tasks/scorer.js";
import type { EvaluateSettings } from "./settings.js";

const SAMPLING_TEMPERATURE = 0.6;
/** Room for an answer that is a little longer than the longest right one. */
const SPARE_TOKENS = 4;

/** What a model said about a row. It holds no label, so it outlives a change of prices. */
export interface Answer {
  id: string;
  /** Empty for the loss scorer, which has `loss`. */
  outputs: string[];
  loss?: number;
  /** Where there are labels: the probability that the answer begins with one, and each one's share of that. */
  pLabel?: number;
  shares?: number[];
  /** Tokens, over all samples. */
  written: number;
}

/** For the loss scorer, rows with their targets. For any other, the one prompt. */
export interface Question {
  id: string;
  rows: TokenRow[];
}

export function promptQuestion(id: string, tokens: Int32Array): Question {
  return { id, rows: [{ name: id, tokens, firstTarget: tokens.length }] };
}

/** All that decides an answer, besides the model and the prompt. */
export interface Asking extends Pick<Decoding, "samples" | "maxNewTokens" | "temperature" | "topP"> {
  seed: number;
  /** Each label's spellings. */
  labels: string[][];
}

export function askingOf(settings: EvaluateSettings, seed: number, { scorer, labels, answerTokens }: Scoring): Asking {
  const { samples, temperature = samples > 1 ? SAMPLING_TEMPERATURE : 0, topP } = settings;
  const maxNewTokens = Math.max(settings.maxNewTokens, answerTokens ? answerTokens + SPARE_TOKENS : 0);
  const spelt = (labels ?? []).map((label) => (scorer === "choice" ? [label] : spellings(label)));
  return { samples, maxNewTokens, temperature, topP, seed, labels: spelt };
}

/** `given` has the log-probabilities of the labels' spellings, in order. */
function labelProbabilities(given: Float64Array, labels: string[][]): Pick<Answer, "shares" | "pLabel"> {
  if (labels.length === 0) return {};
  const largest = Math.max(...given);
  const scaled = [...given].map((logProbability) => Math.exp(logProbability - largest));
  const total = sum(scaled);
  return {
    shares: labels.map(({ length }) => sum(scaled.splice(0, length)) / total),
    pLabel: total * Math.exp(largest),
  };
}

function finite(answered: Answer): Answer {
  if (Number.isFinite(answered.loss ?? answered.pLabel ?? 0)) return answered;
  throw new GainchainError(`The model's scores for ${answered.id} aren't finite.`);
}

export function outputOf(tokens: number[], tokenizer: ChatTokenizer): Promise<string> {
  return tokenizer.decode(tokens.filter((id) => !tokenizer.stopTokens.includes(id)));
}

export async function answer(
  engine: Engine,
  tokenizer: ChatTokenizer,
  questions: Question[],
  { seed, labels, ...asking }: Asking,
  options: CallOptions & Switches,
): Promise<Answer[]> {
  const given = await Promise.all(labels.flat().map((spelling) => tokenizer.encode(spelling)));
  // A row has the same seed in every arm, so that luck in sampling largely cancels from a paired gain.
  const prompts = questions.map(({ id, rows }) => ({ tokens: at(rows, 0).tokens, seed: seedFrom(seed, "answer", id) }));
  const sampled = await engine.sample(prompts, { ...asking, stopTokens: tokenizer.stopTokens, given }, options);
  return Promise.all(
    sampled.map(async (result, index) =>
      finite({
        id: at(questions, index).id,
        outputs: await Promise.all(result.samples.map((tokens) => outputOf(tokens, tokenizer))),
        ...labelProbabilities(result.given, labels),
        written: sum(result.samples.map(({ length }) => length)),
      }),
    ),
  );
}

/** Each question's loss per target token. */
export async function measureLoss(
  engine: Engine,
  questions: Question[],
  options: CallOptions & Switches,
): Promise<Answer[]> {
  const scored = questions.flatMap(({ rows }) =>
    rows.map((row) => {
      const indexes = Int32Array.from(targetsOf(row));
      return {
        tokens: row.tokens,
        targets: {
          positions: indexes.map((index) => index - 1),
          tokens: indexes.map((index) => at(row.tokens, index)),
        },
      };
    }),
  );
  const scores = await engine.score(scored, options);
  return questions.map(({ id, rows }) =>
    finite({ id, outputs: [], loss: -mean(scores.splice(0, rows.length).flatMap((row) => [...row])), written: 0 }),
  );
}
