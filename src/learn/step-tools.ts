// What a step may ask of the models, and the account of what it did ask.

import { sum } from "es-toolkit";
import type { Memory } from "../core/memory.js";
import { promptTokens } from "../core/rows.js";
import type { ChatTokenizer } from "../core/tokenizer.js";
import type { Engine } from "../engines/contract.js";
import { withStepDown } from "../engines/step-down.js";
import { outputOf } from "../evaluate/answer.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import type { Judged } from "../tasks/scorer.js";
import type { Attempt, Example, Turn } from "./method.js";
import { type ReflectorSettings, reflectHere, reflectorSettings, reflectThere } from "./reflector.js";

export interface Surroundings {
  engine: Engine;
  tokenizer: ChatTokenizer;
  /** The model's, in tokens. */
  context: number;
  maxNewTokens: number;
  judge: (output: string, example: Example) => Promise<Judged>;
  reflector: ReflectorSettings | undefined;
}

export interface Account {
  tokens: number;
  endpointTokens: number;
  rewards: number[];
}

function counting(engine: Engine, account: Account, job: Job): Turn["engine"] {
  const { signal } = job;
  async function charged<Result>(rows: { tokens: Int32Array }[], call: () => Promise<Result[]>): Promise<Result[]> {
    account.tokens += sum(rows.map(({ tokens }) => tokens.length));
    return withStepDown(engine, job, call);
  }
  return {
    score: (rows, options) => charged(rows, () => engine.score(rows, { ...options, signal })),
    scoreTop: (rows, count, options) => charged(rows, () => engine.scoreTop(rows, count, { ...options, signal })),
    async sample(prompts, decoding, options) {
      const sampled = await charged(prompts, () => engine.sample(prompts, decoding, { ...options, signal }));
      account.tokens += sum(sampled.flatMap(({ samples }) => samples.map(({ length }) => length)));
      return sampled;
    },
  };
}

/** `seed` is the step's own. */
export function toolsFor(
  { tokenizer, context, maxNewTokens, judge, reflector = reflectorSettings.parse(undefined), ...around }: Surroundings,
  current: Memory,
  seed: number,
  job: Job,
): { account: Account; tools: Pick<Turn, "engine" | "tokenizer" | "attempt" | "reflect"> } {
  const account: Account = { tokens: 0, endpointTokens: 0, rewards: [] };
  const engine = counting(around.engine, account, job);
  let calls = 0;

  const attempt: Turn["attempt"] = async (examples, { memory = current, samples = 1, temperature = 0 } = {}) => {
    const call = calls++;
    const prompts = await Promise.all(
      examples.map(async (example, row) => ({
        tokens: await promptTokens(example, memory, tokenizer),
        seed: seedFrom(seed, call, row),
      })),
    );
    const decoding = { samples, maxNewTokens, temperature, topP: 1, stopTokens: tokenizer.stopTokens, given: [] };
    const attempts: Attempt[] = [];
    for (const [row, sampled] of (await engine.sample(prompts, decoding)).entries()) {
      const example = at(examples, row);
      const scored = sampled.samples.map(async (tokens) => {
        const output = await outputOf(tokens, tokenizer);
        return { tokens, output, reward: (await judge(output, example)).reward };
      });
      attempts.push({ example, prompt: at(prompts, row).tokens, samples: await Promise.all(scored) });
    }
    account.rewards.push(...attempts.flatMap((own) => own.samples.map(({ reward }) => reward)));
    return attempts;
  };

  async function reflect(prompts: string[]): Promise<string[]> {
    if (!reflector.endpoint)
      return reflectHere(prompts, reflector, { engine, tokenizer, seed: seedFrom(seed, calls++), context });
    const { replies, tokens } = await reflectThere(prompts, reflector, reflector.endpoint, job);
    account.endpointTokens += tokens;
    return replies;
  }

  return { account, tools: { engine, tokenizer, attempt, reflect } };
}
