// A state's answers in an environment: it plays each case.

import { chunk, range } from "es-toolkit";
import { actorOf } from "../core/episodes/actors.js";
import type { EnvironmentClient } from "../core/episodes/environment.js";
import { contextFor, play } from "../core/episodes/play.js";
import { recordOf, repliesOf } from "../core/episodes/record.js";
import type { Memory } from "../core/memory.js";
import type { LoadedModel } from "../core/session.js";
import type { Answer, Case } from "../core/task.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import type { AnswerSettings } from "./answer.js";

/** A batch thins out at a block's end, and a stop loses the block in hand. This many batches balance the two. */
const BATCHES_PER_BLOCK = 4;

export function blocksOfEpisodes<Item>(items: Item[], { rules }: EnvironmentClient, samples = 1): Item[][] {
  return chunk(items, Math.ceil((BATCHES_PER_BLOCK * rules.parallel) / samples));
}

interface Player extends LoadedModel {
  environment: EnvironmentClient;
  memory: Memory;
  fastWeights: boolean;
  job: Job;
}

/** `onPlayed` is told how many cases' worth of episodes have ended. */
export async function playCases(
  cases: Case[],
  { environment, engine, tokenizer, context, memory, fastWeights, job }: Player,
  { samples, seed, temperature, topP }: AnswerSettings,
  onPlayed: (cases: number) => void,
): Promise<{ answers: Answer[]; tokens: number }> {
  let tokens = 0;
  const policy = { engine, tokenizer, memory, job };
  const actor = actorOf(environment, policy, { temperature, topP, onSpent: (more) => (tokens += more) }, job, {
    fastWeights,
  });
  const entries = cases.flatMap((line) =>
    range(samples).map((sample) => ({
      case: ("case" in line && line.case) || { id: line.id },
      seed: seedFrom(seed, "answer", line.id, sample),
    })),
  );
  const table = { environment, actor, promptContext: policy, context: contextFor(environment, context), job };
  const played = chunk(await play(entries, table, (ended) => onPlayed(Math.floor(ended / samples))), samples);
  const answers = cases.map(({ id }, row) => {
    const episodes = at(played, row);
    return { id, outputs: episodes.map(repliesOf), episodes: episodes.map(recordOf), written: 0 };
  });
  return { answers, tokens };
}
