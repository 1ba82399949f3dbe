// What a step may ask of the models, and the count of what it used.

import { group } from "d3-array";
import { sumBy } from "es-toolkit";
import { rollout } from "../core/generate/rollout.js";
import { type Form, type IsRunaway, runawayDetector } from "../core/generate/runaway.js";
import type { Example } from "../core/learner.js";
import type { Memory } from "../core/memory.js";
import type { LoadedModel } from "../core/session.js";
import type { PreparedTask } from "../core/task.js";
import type { Scorer } from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import { attemptEpisodes } from "./data/episodes.js";
import type { AttemptOptions, JudgedRollout, StepContext } from "./method.js";
import { type ReflectorSettings, reflectLocally, reflectorSettings, reflectRemotely } from "./reflection/reflector.js";
import { localShortCalls, remoteShortCalls } from "./reflection/short-calls.js";

export interface StepResources {
  /** Its engine must have begun the phase before the first step. */
  loaded: LoadedModel;
  task: Pick<PreparedTask, "open" | "openText"> & Partial<Pick<PreparedTask, "environment">>;
  /** The most that an attempt writes. */
  maxNewTokens: number;
  job: Job;
}

interface StepUsage {
  tokens: number;
  endpointTokens: number;
  rewards: number[];
}

function countingScorer(engine: Scorer, usage: StepUsage, job: Job): StepContext["engine"] {
  const { signal } = job;
  function charged<Result>(rows: { tokens: Int32Array }[], call: () => Promise<Result[]>): Promise<Result[]> {
    usage.tokens += sumBy(rows, ({ tokens }) => tokens.length);
    return withOomRetry(engine, job, call);
  }
  return {
    score: (rows, options) => charged(rows, () => engine.score(rows, { ...options, signal })),
    scoreTop: (rows, count, options) => charged(rows, () => engine.scoreTop(rows, count, { ...options, signal })),
  };
}

function rewardsOf(attempts: JudgedRollout[]): number[] {
  return attempts.flatMap(({ samples }) => samples.map(({ reward }) => reward));
}

export function toolsFor(
  { loaded: { engine, tokenizer, context }, task, maxNewTokens, job }: StepResources,
  methodSettings: object,
  stepMemory: Memory,
  stepSeed: number,
) {
  const reflector = reflectorSettings.parse(Reflect.get(methodSettings, "reflector"));
  const usage: StepUsage = { tokens: 0, endpointTokens: 0, rewards: [] };
  const generation: StepContext["generation"] = {
    engine,
    tokenizer,
    job,
    onCost: (cost) => (usage.tokens += cost.promptTokens + cost.completionTokens),
  };
  // Each call's seeds come from its number.
  let calls = 0;

  async function attemptQuestions(
    examples: Example[],
    { memory = stepMemory, samples = 1, temperature = 0 }: AttemptOptions,
  ): Promise<JudgedRollout[]> {
    const call = calls++;
    const episodes = examples.map((example, row) => {
      const seed = seedFrom(stepSeed, call, row);
      const isText = example.messages.length === 0;
      const episode = isText
        ? task.openText(at(example.rows, 0), maxNewTokens, seed, { tokenizer, memory })
        : task.open(example);
      return { episode, seed };
    });
    // A served reply is the attempt, unless more are wanted and a right answer can judge them.
    if (examples.every(({ served, label }) => served && (samples === 1 || !label))) {
      usage.rewards.push(...examples.flatMap(({ served }) => served?.reward ?? []));
      return Promise.all(
        examples.map(async (example, row) => {
          const { episode } = at(episodes, row);
          const sample = { tokens: [], output: "", ...example.served, reward: example.served?.reward ?? 0 };
          return { example, episode, prompt: await episode.prompt({ tokenizer, memory }), samples: [sample] };
        }),
      );
    }
    const rollouts = await rollout({ ...generation, memory }, episodes, { samples, maxNewTokens, temperature });
    const attempts: JudgedRollout[] = [];
    for (const [row, { prompt, samples: replies }] of rollouts.entries()) {
      const { episode } = at(episodes, row);
      const judged = replies.map(async (sample) => {
        const { reward, feedback } = await episode.judge(sample.output);
        return { ...sample, reward, ...(feedback && { feedback }) };
      });
      attempts.push({ example: at(examples, row), episode, prompt, samples: await Promise.all(judged) });
    }
    usage.rewards.push(...rewardsOf(attempts));
    return attempts;
  }

  /** With replay, a batch may have questions and several environments' cases. */
  async function attempt(examples: Example[], options: AttemptOptions = {}): Promise<JudgedRollout[]> {
    if (!examples.some((example) => example.case)) return attemptQuestions(examples, options);
    const policy = { ...generation, memory: options.memory ?? stepMemory };
    const onEndpointTokens = (tokens: number): number => (usage.endpointTokens += tokens);
    const attempts: JudgedRollout[] = [];
    for (const [period, entries] of group(examples.entries(), ([, example]) => example.case && example.period)) {
      const environment = period === undefined ? undefined : task.environment?.(period);
      const call = calls++;
      const cases = entries.map(([row, example]) => ({
        example,
        seed: seedFrom(stepSeed, call, row),
        hint: options.teacher?.hints[row],
      }));
      const questions = cases.map(({ example }) => example);
      const made = environment
        ? await attemptEpisodes(cases, options, { environment, policy, context, onEndpointTokens })
        : await attemptQuestions(questions, options);
      if (environment && !options.teacher) usage.rewards.push(...rewardsOf(made));
      for (const [place, [row]] of entries.entries()) attempts[row] = at(made, place);
    }
    return attempts;
  }

  const nextLocalCall = () => ({ ...generation, seed: seedFrom(stepSeed, calls++), context });
  async function ask(
    prompts: string[],
    settings: ReflectorSettings,
    isRunaway: IsRunaway,
    schema?: object,
  ): Promise<string[]> {
    if (!settings.endpoint) return reflectLocally(prompts, settings, isRunaway, nextLocalCall(), schema);
    const { replies, tokens } = await reflectRemotely(prompts, settings, settings.endpoint, job, isRunaway, schema);
    usage.endpointTokens += tokens;
    return replies;
  }
  const reflect = (prompts: string[], form?: Form) =>
    ask(prompts, reflector, runawayDetector(form, reflector.maxTokens), form?.schema);
  const short = reflector.endpoint ? remoteShortCalls(reflector, ask) : localShortCalls(reflector, nextLocalCall);

  const scorer = countingScorer(engine, usage, job);
  return { usage, tools: { engine: scorer, generation, tokenizer, maxNewTokens, attempt, reflect, short } };
}
