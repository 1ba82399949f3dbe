// Agentic context engineering: a reflector draws lessons from attempts, and a curator adds them to a playbook.
import { compact } from "es-toolkit";
import { z } from "zod";
import type { TextTokenizer } from "../../core/chat/tokenizer.js";
import { type Bullet, playbookText } from "../../core/memory.js";
import { counted } from "../../support/words.js";
import { normalised } from "../../tasks/scoring/matching.js";
import type { Method } from "../method.js";
import { describe, lacksAnswers, objectIn, systemMessageOf } from "../reflection/feedback.js";
import { primitivesOfReflector, reflectorSettings } from "../reflection/reflector.js";
import { checkShortCalls, mayUseShortCalls, shortCalls, UNUSABLE_ADVICE } from "../reflection/rules.js";
import { memoryTokens, online, saveEvery, stepsOnly } from "../schedule.js";
import { curateBriefly, type Reflection, reflectBriefly, TAGS } from "./ace-short.js";

const SECTIONS = [
  "strategies_and_insights",
  "common_mistakes_to_avoid",
  "problem_solving_heuristics",
  "ui_navigation_tips",
  "others",
];

/** Ample for a reply's part about one bullet: its tag, or its text. */
const TOKENS_EACH = { tag: 16, bullet: 128 };

export const aceSettings = z.strictObject({
  method: z.literal("ace").describe("A playbook of lessons before the system message. No weight changes."),
  sections: z
    .array(z.string().regex(/^\w[\w -]*$/, "must be words"))
    .min(1)
    .default(SECTIONS)
    .describe("The playbook's. A bullet for an unknown one goes in the last."),
  memoryTokens: memoryTokens("a quarter of the model's context, up to 50,000"),
  batchSize: z.int().positive().default(5).describe("Attempts that the curator hears of at once."),
  epochs: z.int().positive().optional().describe("Passes over the rows. By default one."),
  reflector: reflectorSettings,
  shortCalls,
  online,
  saveEvery: saveEvery(1),
});

/** A sentence or two, under a schema. */
const LESSON = z.string().min(8).max(300);

const text = z.string().trim().min(1);
const reflection = z.object({
  lesson: text,
  tags: z.record(z.string(), z.string().toLowerCase().pipe(z.enum(TAGS))).default({}),
});
const curation = z.object({ bullets: z.array(z.object({ section: z.string().default(""), content: text })) });

function reflectionSchema(playbook: Bullet[]): object {
  const tags = z.strictObject(Object.fromEntries(playbook.map(({ id }) => [id, z.enum(TAGS).optional()])));
  return z.toJSONSchema(z.strictObject({ lesson: LESSON, tags }));
}

function curationSchema(sections: string[], least: number, most: number): object {
  // The free text comes last, so that a reply which runs long needs few tokens more to end.
  const bullet = z.strictObject({ section: z.enum(sections), content: LESSON });
  return z.toJSONSchema(z.strictObject({ bullets: z.array(bullet).min(least).max(most) }));
}

function shownPlaybook(playbook: Bullet[]): string {
  return `<playbook>\n${playbookText(playbook) || "(empty)"}\n</playbook>`;
}

function reflectorPrompt(playbook: Bullet[], system: string, attempt: string): string {
  return [
    "An assistant works with a playbook of advice. Study its attempt, and draw one lesson that would help on other cases.",
    shownPlaybook(playbook),
    `<attempt>\n${system && `system: ${system}\n`}${attempt}\n</attempt>`,
    'Reply with one JSON object and nothing else. Under "lesson", give the lesson in a sentence or two. Under "tags", ' +
      'give an object that maps the id of each bullet that bore on this attempt to "helpful", "harmful" or "neutral".',
  ].join("\n\n");
}

function curatorPrompt(playbook: Bullet[], sections: string[], lessons: string[]): string {
  return [
    "You curate an assistant's playbook of advice. Add what these lessons teach that it lacks. You can't change or remove a bullet.",
    shownPlaybook(playbook),
    `<lessons>\n${lessons.map((lesson) => `- ${lesson}`).join("\n")}\n</lessons>`,
    'Reply with one JSON object and nothing else. Under "bullets", list the new ones, if any. Each is an object with a ' +
      `"content" of one sentence, and a "section", which is one of ${sections.join(", ")}.`,
  ].join("\n\n");
}

/** Bullets are measured with counts this wide, so that tagging never takes a playbook over its budget. */
const WIDEST_COUNT = 99_999;

function tagged(playbook: Bullet[], tags: Record<string, string>): Bullet[] {
  return playbook.map((bullet) => ({
    ...bullet,
    helpful: bullet.helpful + Number(tags[bullet.id] === "helpful"),
    harmful: bullet.harmful + Number(tags[bullet.id] === "harmful"),
  }));
}

async function extended(
  playbook: Bullet[],
  offered: Pick<Bullet, "section" | "content">[],
  budget: number,
  tokenizer: TextTokenizer,
): Promise<{ playbook: Bullet[]; counts: Record<"added" | "repeated" | "overBudget", number> }> {
  const bullets = [...playbook];
  const counts = { added: 0, repeated: 0, overBudget: 0 };
  for (const { section, content: proposed } of offered) {
    const content = tokenizer.asPlainText(proposed.replace(/\s+/g, " ").trim());
    const id = `${section.slice(0, 3).toLowerCase()}-${String(bullets.length + 1).padStart(5, "0")}`;
    const bullet = { id, section, helpful: 0, harmful: 0, content };
    const widest = [...bullets, bullet].map((listed) => ({ ...listed, helpful: WIDEST_COUNT, harmful: WIDEST_COUNT }));
    if (bullets.some((old) => normalised(old.content) === normalised(content))) counts.repeated++;
    else if ((await tokenizer.encodeOnce(playbookText(widest))).length > budget) counts.overBudget++;
    else {
      bullets.push(bullet);
      counts.added++;
    }
  }
  return { playbook: bullets, counts };
}

/** Set once most of a step's whole replies couldn't be used, so that no later step waits for more of them. */
type Scratch = { isShort: true };

export const ace: Method<z.output<typeof aceSettings>, Scratch> = {
  needs: "rewards",
  episodes: "attempts",
  remembers: { part: "playbook", tokens: (context) => Math.min(50_000, context / 4) },
  primitives: primitivesOfReflector,
  served: { takes: ["answer", "reward", "text"], because: "reflects on any feedback", defaults: {} },
  schedule(settings, rows, problem) {
    const { batchSize, epochs = 1 } = settings;
    checkShortCalls(settings, problem);
    return stepsOnly(epochs * Math.ceil(rows / batchSize), batchSize);
  },
  async step(context) {
    const { batch, settings, memory, scratch, budget, tokenizer, attempt, reflect, short } = context;
    const { sections, reflector } = settings;
    const before = memory.playbook ?? [];
    const lacksAnswer = lacksAnswers(batch);
    const wasShort = !lacksAnswer && (settings.shortCalls ?? scratch?.isShort);
    const mayBeShort = !lacksAnswer && mayUseShortCalls(settings);
    const usesSchema = reflector.schema ?? (lacksAnswer && !reflector.endpoint);
    const attempts = await attempt(batch);

    async function reflectWhole(): Promise<(Reflection | undefined)[]> {
      const prompts = attempts.map(async (rollout) =>
        reflectorPrompt(before, systemMessageOf(rollout), await describe(rollout, reflector.rowTokens, tokenizer)),
      );
      const form = {
        opens: "{",
        tokens: 4 * TOKENS_EACH.bullet + TOKENS_EACH.tag * before.length,
        ...(usesSchema && { schema: reflectionSchema(before) }),
      };
      return (await reflect(await Promise.all(prompts), form)).map((reply) => objectIn(reply, reflection));
    }
    const whole = wasShort ? [] : await reflectWhole();
    const left = mayBeShort ? attempts.filter((_, row) => !whole[row]) : [];
    const brief = left.length > 0 ? await reflectBriefly(left, before, context) : [];
    const reflections = [...compact(whole), ...brief];
    const isShort = left.length > attempts.length / 2;

    const withTags = reflections.reduce((playbook, { tags }) => tagged(playbook, tags), before);
    const lessons = reflections.map(({ lesson }) => tokenizer.asPlainText(lesson));
    const form = {
      opens: "{",
      tokens: TOKENS_EACH.bullet * (lessons.length + 4),
      ...(usesSchema && { schema: curationSchema(sections, Number(lacksAnswer), lessons.length) }),
    };
    const replies =
      lessons.length > 0 && !isShort ? await reflect([curatorPrompt(withTags, sections, lessons)], form) : [];
    const curated = objectIn(replies[0] ?? "", curation)?.bullets;
    const bullets =
      curated ?? (mayBeShort && lessons.length > 0 ? await curateBriefly(lessons, sections, short) : undefined);
    const offered = (bullets ?? []).map(({ section, content }) => ({
      section: sections.find((name) => name === section) ?? sections.at(-1) ?? "",
      content,
    }));
    const { playbook, counts } = await extended(withTags, offered, budget, tokenizer);
    const askedAgain = wasShort || !mayBeShort ? 0 : left.length + (curated ? 0 : replies.length);
    return {
      memory: { playbook },
      ...(isShort && { scratch: { isShort } }),
      counts: {
        reflections: batch.length + replies.length,
        unparsed: batch.length - reflections.length + (bullets ? 0 : replies.length),
        ...(askedAgain > 0 && { askedAgain }),
        ...counts,
      },
    };
  },
  shortfall({ added, reflections = 0, unparsed = 0, overBudget }) {
    if (added) return undefined;
    const kept = overBudget ? `, and memoryTokens kept out ${counted(overBudget, "bullet")}` : "";
    const advice = unparsed > 0 && !overBudget ? `. ${UNUSABLE_ADVICE}` : "";
    return `no bullet was added. Of ${counted(reflections, "reflection")}, ${unparsed} couldn't be parsed${kept}${advice}`;
  },
};
