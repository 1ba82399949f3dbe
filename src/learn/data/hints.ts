// A teacher that is shown more than the student was, on a question or through a whole episode.

import { partition } from "es-toolkit";
import { type SampledTurn, sampledTurns } from "../../core/episodes/history.js";
import { rollout } from "../../core/generate/rollout.js";
import type { Reader } from "../../core/rows.js";
import type { Episode, HintValues } from "../../core/task.js";
import type { Switches } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import { seedFrom } from "../../support/random.js";
import type { JudgedRollout, Sample, StepContext } from "../method.js";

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

/** The sample's own tokens, after the prompts that the teacher would have had. */
export async function hintedTurns(
  hinted: Hinted,
  { trajectory, tokens }: Sample,
  reader: Reader,
): Promise<SampledTurn[]> {
  if (trajectory) return sampledTurns(trajectory, reader, hintText(hinted));
  return [{ prompt: await questionOf(hinted.attempt).hintedPrompt(reader, hinted.template, hinted.shown), tokens }];
}

/** What the teacher earns by itself, once with each hint. */
export async function teacherRewards(
  all: Hinted[],
  context: Omit<StepContext, "settings">,
  temperature: number,
  switches: Switches,
): Promise<Map<Hinted, number>> {
  const { seed, step, maxNewTokens, attempt } = context;
  const [asked, played] = partition(all, (own) => own.attempt.episode !== undefined);
  const episodes = asked.map(({ attempt: own, template, shown }, place) => ({
    episode: {
      prompt: (reader: Reader) => questionOf(own).hintedPrompt(reader, template, shown),
      schema: own.episode?.schema,
    },
    seed: seedFrom(seed, "teacher", step, place),
  }));
  const sampling = { samples: 1, maxNewTokens, temperature, topP: 1 };
  const rewards = new Map<Hinted, number>();
  for (const [place, { samples }] of (asked.length > 0
    ? await rollout({ ...context.generation, memory: context.memory }, episodes, sampling, switches)
    : []
  ).entries())
    rewards.set(at(asked, place), (await questionOf(at(asked, place).attempt).judge(at(samples, 0).output)).reward);
  const [examples, teacher] = [played.map((own) => own.attempt.example), { hints: played.map(hintText), switches }];
  for (const [place, { samples }] of (played.length > 0
    ? await attempt(examples, { temperature, teacher })
    : []
  ).entries())
    rewards.set(at(played, place), at(samples, 0).reward);
  return rewards;
}
