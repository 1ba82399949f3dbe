// Asks a loaded model about rows, and scores what it says.
import type { CallOptions, Decoding, Engine, Switches } from "../engines/contract.js";
import { LABELS } from "../filings/filing.js";
import type { Arm, Prediction } from "../gain/prediction.js";
import { GainchainError } from "../support/errors.js";
import { at, mean, sum } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import type { ChatLine } from "../tasks/rows.js";
import { parseAnswer, spellings, vote } from "../tasks/scorer.js";
import type { ChatTokenizer } from "../tasks/tokenizer.js";
import type { EvaluateSettings } from "./settings.js";

const SAMPLING_TEMPERATURE = 0.6;

/** What a model said about a row. It holds no label, so it outlives a change of prices. */
export interface Answer {
  id: string;
  outputs: string[];
  pUp: number;
  pLabel: number;
  /** Tokens, over all samples. */
  written: number;
}

export interface Question {
  id: string;
  tokens: Int32Array;
}

/** All that decides an answer, besides the model and the prompt. */
export type Asking = Pick<Decoding, "samples" | "maxNewTokens" | "temperature" | "topP"> & { seed: number };

export function askingOf({ samples, maxNewTokens, temperature, topP }: EvaluateSettings, seed: number): Asking {
  return { samples, maxNewTokens, temperature: temperature ?? (samples > 1 ? SAMPLING_TEMPERATURE : 0), topP, seed };
}

/** `given` has the log-probabilities of the spellings of `up`, then of `down`. */
function labelProbabilities(given: Float64Array): Pick<Answer, "pUp" | "pLabel"> {
  const largest = Math.max(...given);
  const scaled = given.map((logProbability) => Math.exp(logProbability - largest));
  return { pUp: sum(scaled.subarray(0, given.length / 2)) / sum(scaled), pLabel: sum(scaled) * Math.exp(largest) };
}

export async function answer(
  engine: Engine,
  tokenizer: ChatTokenizer,
  questions: Question[],
  { seed, ...asking }: Asking,
  options: CallOptions & Switches,
): Promise<Answer[]> {
  const { stopTokens } = tokenizer;
  const given = await Promise.all(LABELS.flatMap(spellings).map((spelling) => tokenizer.encode(spelling)));
  // A row has the same seed in every arm, so that luck in sampling largely cancels from a paired gain.
  const prompts = questions.map(({ id, tokens }) => ({ tokens, seed: seedFrom(seed, "answer", id) }));
  const sampled = await engine.sample(prompts, { ...asking, stopTokens, given }, options);
  const textOf = (tokens: number[]): Promise<string> =>
    tokenizer.decode(tokens.filter((id) => !stopTokens.includes(id)));
  return Promise.all(
    sampled.map(async (result, index) => {
      const { id } = at(questions, index);
      const probabilities = labelProbabilities(result.given);
      if (Number.isNaN(probabilities.pUp)) throw new GainchainError(`The model's scores for ${id} aren't finite.`);
      const written = sum(result.samples.map(({ length }) => length));
      return { id, outputs: await Promise.all(result.samples.map(textOf)), ...probabilities, written };
    }),
  );
}

export type Truth = Pick<ChatLine, "id" | "cik" | "company" | "ticker" | "filingDate" | "label" | "return" | "trade">;

export function predictionOf(truth: Truth, { outputs, pUp, pLabel }: Answer, evalSet: string, arm: Arm): Prediction {
  const { id, cik, filingDate, label } = truth;
  const answers = outputs.map(parseAnswer);
  return {
    id,
    cik,
    company: truth.company ?? truth.ticker,
    filingDate,
    evalSet,
    arm,
    label,
    output: at(outputs, 0),
    ...(outputs.length > 1 && { outputs }),
    answer: vote(answers),
    parsed: mean(answers.map((given) => Number(given !== null))),
    pUp,
    pLabel,
    reward: mean(answers.map((given) => Number(given === label))),
    return: truth.return,
    trade: truth.trade,
  };
}
