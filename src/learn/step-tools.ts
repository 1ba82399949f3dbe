// What a step may ask of the models, and the account of what it did ask.

import { group } from "d3-array";
import { sumBy } from "es-toolkit";
import { rollout } from "../core/generate/rollout.js";
import { type Form, type IsRunaway, lostFrom } from "../core/generate/runaway.js";
import type { Memory } from "../core/memory.js";
import type { LoadedModel } from "../core/session.js";
import type { PreparedTask } from "../core/task.js";
import type { Engine } from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import { attemptEpisodes } from "./data/episodes.js";
import type { JudgedRollout, StepContext } from "./method.js";
import { type ReflectorSettings, reflectHere, reflectorSettings, reflectThere } from "./reflection/reflector.js";
import { shortCallsHere, shortCallsThere } from "./reflection/short-calls.js";

export interface StepResources extends LoadedModel {
  task: Pick<PreparedTask, "open" | "openText"> & Partial<Pick<PreparedTask, "environment">>;
  maxNewTokens: number;
  reflector: ReflectorSettings | undefined;
}

export interface Account {
  tokens: number;
  endpointTokens: number;
  rewards: number[];
}

function counting(engine: Engine, account: Account, job: Job): StepContext["engine"] {
  const { signal } = job;
  async function charged<Result>(rows: { tokens: Int32Array }[], call: () => Promise<Result[]>): Promise<Result[]> {
    account.tokens += sumBy(rows, ({ tokens }) => tokens.length);
    return withOomRetry(engine, job, call);
  }
  return {
    score: (rows, options) => charged(rows, () => engine.score(rows, { ...options, signal })),
    scoreTop: (rows, count, options) => charged(rows, () => engine.scoreTop(rows, count, { ...options, signal })),
  };
}

/** `seed` is the step's own. */
export function toolsFor(
  { task, tokenizer, context, maxNewTokens, reflector = reflectorSettings.parse(undefined), ...around }: StepResources,
  current: Memory,
  seed: number,
  job: Job,
): {
  account: Account;
  tools: Pick<StepContext, "engine" | "generation" | "tokenizer" | "maxNewTokens" | "attempt" | "reflect" | "short">;
} {
  const account: Account = { tokens: 0, endpointTokens: 0, rewards: [] };
  const engine = counting(around.engine, account, job);
  const generation: StepContext["generation"] = {
    engine: around.engine,
    tokenizer,
    job,
    onCost: (cost) => (account.tokens += cost.promptTokens + cost.completionTokens),
  };
  let calls = 0;

  const question: StepContext["attempt"] = async (
    examples,
    { memory = current, samples = 1, temperature = 0 } = {},
  ) => {
    const call = calls++;
    const episodes = examples.map((example, row) => {
      const own = seedFrom(seed, call, row);
      const isText = example.messages.length === 0;
      const episode = isText
        ? task.openText(at(example.rows, 0), maxNewTokens, own, { tokenizer, memory })
        : task.open(example);
      return { episode, seed: own };
    });
    // A served reply is the attempt, unless more are wanted and a right answer can judge them.
    if (examples.every(({ served, label }) => served && (samples === 1 || !label))) {
      account.rewards.push(...examples.flatMap(({ served }) => served?.reward ?? []));
      return Promise.all(
        examples.map(async (example, row) => {
          const { episode } = at(episodes, row);
          const sample = { tokens: [], output: "", ...example.served, reward: example.served?.reward ?? 0 };
          return { example, episode, prompt: await episode.prompt({ tokenizer, memory }), samples: [sample] };
        }),
      );
    }
    const sampling = { samples, maxNewTokens, temperature, topP: 1 };
    const judged: JudgedRollout[] = [];
    for (const [row, own] of (await rollout({ ...generation, memory }, episodes, sampling)).entries()) {
      const { episode } = at(episodes, row);
      const scored = own.samples.map(async (sample) => {
        const { reward, feedback } = await episode.judge(sample.output);
        return { ...sample, reward, ...(feedback && { feedback }) };
      });
      judged.push({ example: at(examples, row), episode, prompt: own.prompt, samples: await Promise.all(scored) });
    }
    account.rewards.push(...judged.flatMap((own) => own.samples.map(({ reward }) => reward)));
    return judged;
  };

  /** With replay, a batch may have questions and several environments' cases. */
  const attempt: StepContext["attempt"] = async (examples, how = {}) => {
    if (!examples.some((own) => own.case)) return question(examples, how);
    const [policy, judged] = [{ ...generation, memory: how.memory ?? current }, [] as JudgedRollout[]];
    const onEndpointTokens = (tokens: number): number => (account.endpointTokens += tokens);
    for (const [period, entries] of group(examples.entries(), ([, own]) => own.case && own.period)) {
      const environment = period === undefined ? undefined : task.environment?.(period);
      const call = calls++;
      const given = entries.map(([row, example]) => ({
        example,
        seed: seedFrom(seed, call, row),
        hint: how.teacher?.hints[row],
      }));
      const made = environment
        ? await attemptEpisodes(given, how, { environment, policy, context, job, onEndpointTokens })
        : await question(
            given.map(({ example }) => example),
            how,
          );
      if (environment && !how.teacher)
        account.rewards.push(...made.flatMap((own) => own.samples.map(({ reward }) => reward)));
      for (const [place, [row]] of entries.entries()) judged[row] = at(made, place);
    }
    return judged;
  };

  const here = () => ({ ...generation, seed: seedFrom(seed, calls++), context });
  async function ask(
    prompts: string[],
    settings: ReflectorSettings,
    isLost: IsRunaway,
    schema?: object,
  ): Promise<string[]> {
    if (!settings.endpoint) return reflectHere(prompts, settings, isLost, here(), schema);
    const { replies, tokens } = await reflectThere(prompts, settings, settings.endpoint, job, isLost, schema);
    account.endpointTokens += tokens;
    return replies;
  }
  const reflect = (prompts: string[], form?: Form) =>
    ask(prompts, reflector, lostFrom(form, reflector.maxTokens), form?.schema);
  const short = reflector.endpoint ? shortCallsThere(reflector, ask) : shortCallsHere(reflector, here);

  return { account, tools: { engine, generation, tokenizer, maxNewTokens, attempt, reflect, short } };
}
