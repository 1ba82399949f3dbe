// Asks a loaded model about rows.

import { chunk, mean, pick, sumBy } from "es-toolkit";
import { type Policy, rollout, type Sampling } from "../core/generate/rollout.js";
import { DEFAULT_NEW_TOKENS, type TokenRow, targetsOf } from "../core/rows.js";
import { type Scoring, spellings } from "../core/scoring.js";
import type { Answer, Episode } from "../core/task.js";
import {
  type CallOptions,
  type FastWeightStart,
  NotFiniteError,
  type Scorer,
  type Switches,
} from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import type { EvaluateSettings } from "./settings.js";

const SAMPLING_TEMPERATURE = 0.6;
/** Room for an answer that is a little longer than the longest right one. */
const SPARE_TOKENS = 4;
/** Room for a model that doesn't know the format to reach its answer, unless the recipe lowers the limit. */
const SENTENCE_TOKENS = 48;
/** A schema fixes its own white space, and hurries a reply through the last quarter of its tokens. */
const ROOM_WITH_SCHEMA = 2;

/** All that decides an answer, besides the model and the prompt. */
export interface AnswerSettings extends Required<Sampling> {
  seed: number;
  /** The one that its episodes have. */
  schema?: object;
}

export function answerSettingsOf(
  settings: EvaluateSettings,
  seed: number,
  { scorer, labels, answerTokens, schema, formatAside }: Scoring,
): AnswerSettings {
  const { samples, temperature = samples > 1 ? SAMPLING_TEMPERATURE : 0, topP } = settings;
  const spare = formatAside && settings.maxNewTokens >= DEFAULT_NEW_TOKENS ? SENTENCE_TOKENS : SPARE_TOKENS;
  const needed = (answerTokens ? answerTokens + spare : 0) * (schema ? ROOM_WITH_SCHEMA : 1);
  const maxNewTokens = Math.max(settings.maxNewTokens, needed);
  const spelt = (labels ?? []).map((label) => (scorer === "choice" ? [label] : spellings(label)));
  return { samples, maxNewTokens, temperature, topP, seed, labels: spelt, ...(schema && { schema }) };
}

function finite(answered: Answer): Answer {
  if (Number.isFinite(answered.loss ?? answered.pLabel ?? 0)) return answered;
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
  return (await rollout(policy, episodes, sampling, options)).map(({ prompt: _, samples, ...probabilities }, row) =>
    finite({
      id: at(questions, row).id,
      outputs: samples.map(({ output }) => output),
      ...probabilities,
      written: sumBy(samples, ({ tokens }) => tokens.length),
    }),
  );
}

/** Each question's loss per target token. */
export async function measureLoss(
  { engine, job }: { engine: Scorer; job: Job },
  questions: { id: string; rows: TokenRow[] }[],
  options: CallOptions & Switches,
  stretch?: number,
): Promise<Answer[]> {
  const scored = questions.flatMap(({ rows }) =>
    rows.map((row) => {
      const indexes = Int32Array.from(targetsOf(row));
      return {
        ...pick(row, ["tokens", "earlier", "fresh"]),
        targets: {
          positions: indexes.map((index) => index - 1),
          tokens: indexes.map((index) => at(row.tokens, index)),
        },
      };
    }),
  );
  const scores = await withOomRetry(engine, job, () => engine.score(scored, { ...options, signal: job.signal }));
  return questions.map(({ id, rows }) => {
    const own = scores.splice(0, rows.length).flatMap((row) => [...row]);
    const byPosition = stretch && { lossByPosition: chunk(own, stretch).map((part) => -mean(part)) };
    return finite({ id, outputs: [], loss: -mean(own), ...byPosition, written: 0 });
  });
}
