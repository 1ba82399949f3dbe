// A method's attempts as turns: those that it plays in an environment, and those of a teacher that is shown a hint.

import { chunk, partition, range, zip } from "es-toolkit";
import { actorOf } from "../../core/episodes/actors.js";
import type { EnvironmentClient } from "../../core/episodes/environment.js";
import { type SampledTurn, sampledTurns } from "../../core/episodes/history.js";
import { contextFor, play } from "../../core/episodes/play.js";
import { outcomeOf, repliesOf } from "../../core/episodes/record.js";
import { type Policy, rollout } from "../../core/generate/rollout.js";
import type { Example } from "../../core/learner.js";
import type { PromptContext } from "../../core/rows.js";
import type { Episode, HintValues } from "../../core/task.js";
import type { Switches } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import { seedFrom } from "../../support/random.js";
import type { AttemptOptions, JudgedRollout, Sample, StepContext } from "../method.js";

interface EpisodeContext {
  environment: EnvironmentClient;
  policy: Policy;
  context: number;
  onEndpointTokens(tokens: number): void;
}

/** A question is an episode of one turn. */
export function turnsOf({ prompt }: JudgedRollout, { turns, tokens }: Sample): SampledTurn[] {
  return turns ?? [{ prompt, tokens }];
}

/** A key that is equal for samples that would train alike. */
export function sampleKey(attempt: JudgedRollout, sample: Sample): string {
  return turnsOf(attempt, sample)
    .flatMap(({ prompt, tokens }) => [prompt, tokens])
    .join(" ");
}

/** Whether there is nothing left to get right. */
export function isPerfect({ samples }: JudgedRollout): boolean {
  const { trajectory, reward } = at(samples, 0);
  return trajectory ? trajectory.failure === null : reward === 1;
}

export async function attemptEpisodes(
  cases: { example: Example; seed: number; hint?: string | undefined }[],
  { samples = 1, temperature = 0, spare = 0, teacher }: AttemptOptions,
  { environment, policy, context, onEndpointTokens }: EpisodeContext,
): Promise<JudgedRollout[]> {
  const { job } = policy;
  // Only an endpoint's tokens are counted here, since `generate` counts the engine's.
  const drawing = { temperature, topP: 1, ...(environment.rules.actor && { onSpent: onEndpointTokens }) };
  const actor = actorOf(environment, policy, drawing, job, teacher?.switches);
  const entries = cases.flatMap(({ example, seed, hint }) =>
    range(samples).map((sample) => ({ case: example.case ?? { id: example.id }, seed: seedFrom(seed, sample), hint })),
  );
  const table = { environment, actor, promptContext: policy, context: contextFor(environment, context - spare), job };
  const played = await Promise.all(
    (await play(entries, table)).map(async (trajectory, place) => ({
      tokens: trajectory.turns.flatMap(({ tokens }) => tokens),
      output: repliesOf(trajectory),
      reward: trajectory.reward,
      feedback: outcomeOf(trajectory),
      trajectory,
      turns: await sampledTurns(trajectory, policy, at(entries, place).hint),
    })),
  );
  return chunk(played, samples).map((episodes, row) => ({
    example: at(cases, row).example,
    prompt: at(episodes, 0).turns[0]?.prompt ?? new Int32Array(),
    samples: episodes,
  }));
}

export interface Hinted {
  attempt: JudgedRollout;
  template: string;
  shown: HintValues;
}

export function questionOf({ episode, example }: JudgedRollout): Episode {
  if (!episode) throw new Error(`${example.id} is played, and isn't a question.`);
  return episode;
}

/** An environment has no right answer, so each name stands for whatever there is to show. */
function hintText({ template, shown }: Hinted): string {
  return template.replace(/\{(?:answer|feedback)\}/g, () => shown.output ?? shown.feedback ?? "");
}

/** The sample's tokens, after the prompts that the teacher would have had. */
export async function hintedTurns(
  hinted: Hinted,
  { trajectory, tokens }: Sample,
  promptContext: PromptContext,
): Promise<SampledTurn[]> {
  if (trajectory) return sampledTurns(trajectory, promptContext, hintText(hinted));
  return [
    { prompt: await questionOf(hinted.attempt).hintedPrompt(promptContext, hinted.template, hinted.shown), tokens },
  ];
}

/** What the teacher earns by itself, once with each hint. */
export async function teacherRewards(
  lessons: Hinted[],
  context: Omit<StepContext, "settings">,
  temperature: number,
  switches: Switches,
): Promise<Map<Hinted, number>> {
  const { seed, step, maxNewTokens, generation, memory } = context;
  const [asked, played] = partition(lessons, ({ attempt }) => attempt.episode !== undefined);
  const rewards = new Map<Hinted, number>();
  if (asked.length > 0) {
    const episodes = asked.map(({ attempt, template, shown }, place) => ({
      episode: {
        prompt: (promptContext: PromptContext) => questionOf(attempt).hintedPrompt(promptContext, template, shown),
        schema: attempt.episode?.schema,
      },
      seed: seedFrom(seed, "teacher", step, place),
    }));
    const rollouts = await rollout({ ...generation, memory }, episodes, { maxNewTokens, temperature }, switches);
    for (const [lesson, { samples }] of zip(asked, rollouts))
      rewards.set(lesson, (await questionOf(lesson.attempt).judge(at(samples, 0).output)).reward);
  }
  if (played.length > 0) {
    const examples = played.map(({ attempt }) => attempt.example);
    const attempts = await context.attempt(examples, {
      temperature,
      teacher: { hints: played.map(hintText), switches },
    });
    for (const [lesson, { samples }] of zip(played, attempts)) rewards.set(lesson, at(samples, 0).reward);
  }
  return rewards;
}
