// ace's reflector and curator, in short calls.

import { intersection, sortBy } from "es-toolkit";
import type { Bullet } from "../../core/memory.js";
import { at } from "../../support/lists.js";
import type { JudgedRollout } from "../method.js";
import { describe } from "../reflection/feedback.js";
import { caseText, rulesFrom, stemsOf } from "../reflection/rules.js";
import type { ShortCalls } from "../reflection/short-calls.js";

export const TAGS = ["helpful", "harmful", "neutral"] as const;
/** Each tag costs a call, so an attempt is asked only about the bullets that share the most words with its row. */
const TAGGED_BULLETS = 2;

export interface Reflection {
  lesson: string;
  tags: Record<string, string>;
}

function nearest(playbook: Bullet[], text: string): Bullet[] {
  const stems = stemsOf(text);
  const scored = playbook.map((bullet) => ({ bullet, shared: intersection(stemsOf(bullet.content), stems).length }));
  return sortBy(scored, [({ shared }) => -shared])
    .slice(0, TAGGED_BULLETS)
    .flatMap(({ bullet, shared }) => (shared > 0 ? bullet : []));
}

/** One reflection for each attempt from which a lesson could be drawn. */
export async function reflectBriefly(
  attempts: JudgedRollout[],
  playbook: Bullet[],
  context: Parameters<typeof rulesFrom>[1],
): Promise<Reflection[]> {
  const { settings, tokenizer, short } = context;
  const reflections: Reflection[] = [];
  const questions: { id: string; request: string; tags: Reflection["tags"] }[] = [];
  for (const [place, lesson] of (await rulesFrom(attempts, context)).entries()) {
    if (!lesson) continue;
    const attempt = at(attempts, place);
    const tags = {};
    const shown = await describe(attempt, settings.reflector.rowTokens, tokenizer);
    reflections.push({ lesson, tags });
    for (const { id, content } of nearest(playbook, caseText(attempt.example))) {
      const request = `${shown}\n\nThe assistant had this advice: ${content}\nWas it helpful, harmful or neutral? Reply with one word.`;
      questions.push({ id, request, tags });
    }
  }
  const requests = questions.map(({ request }) => request);
  const chosen = requests.length > 0 ? await short.choose(requests, [...TAGS]) : [];
  for (const [place, { id, tags }] of questions.entries()) tags[id] = chosen[place] ?? "neutral";
  return reflections;
}

/** Each lesson becomes a bullet as it stands, in the section that the model picks. */
export async function curateBriefly(
  lessons: string[],
  sections: string[],
  short: ShortCalls,
): Promise<Pick<Bullet, "section" | "content">[]> {
  const requests = lessons.map(
    (lesson) => `Advice: ${lesson}\n\nWhich section does it belong in? Reply with one of: ${sections.join(", ")}`,
  );
  const chosen = sections.length > 1 ? await short.choose(requests, sections) : [];
  return lessons.map((content, place) => ({ section: chosen[place] ?? "", content }));
}
