// A teacher that is shown more than the student was, on a question or through a whole episode.

import { partition, zip } from "es-toolkit";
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

/** The sample's tokens, after the prompts that the teacher would have had. */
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
        prompt: (reader: Reader) => questionOf(attempt).hintedPrompt(reader, template, shown),
        schema: attempt.episode?.schema,
      },
      seed: seedFrom(seed, "teacher", step, place),
    }));
    const sampling = { samples: 1, maxNewTokens, temperature, topP: 1 };
    const rollouts = await rollout({ ...generation, memory }, episodes, sampling, switches);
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
