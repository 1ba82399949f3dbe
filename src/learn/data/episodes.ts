// A method's attempts in an environment.

import { chunk, range } from "es-toolkit";
import { actorOf } from "../../core/episodes/actors.js";
import type { EnvironmentClient } from "../../core/episodes/environment.js";
import { type SampledTurn, sampledTurns } from "../../core/episodes/history.js";
import { contextFor, play } from "../../core/episodes/play.js";
import { outcomeOf, repliesOf } from "../../core/episodes/record.js";
import type { Policy } from "../../core/generate/rollout.js";
import type { Example } from "../../core/learner.js";
import { at } from "../../support/lists.js";
import { seedFrom } from "../../support/random.js";
import type { AttemptOptions, JudgedRollout, Sample } from "../method.js";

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
  const table = { environment, actor, reader: policy, context: contextFor(environment, context - spare), job };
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
