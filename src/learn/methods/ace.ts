// Agentic context engineering: a reflector draws lessons from attempts, and a curator adds them to a playbook.
import { z } from "zod";
import { type Bullet, playbookText, systemOf } from "../../core/memory.js";
import { counted } from "../../support/words.js";
import { describe, objectIn } from "../feedback.js";
import type { Method } from "../method.js";
import { reflectorSettings } from "../reflector.js";
import { memoryTokens, online, saveEvery, stepsOnly } from "../schedule.js";
import { extended, tagged } from "./playbook.js";

const SECTIONS = [
  "strategies_and_insights",
  "common_mistakes_to_avoid",
  "problem_solving_heuristics",
  "ui_navigation_tips",
  "others",
];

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
  online,
  saveEvery: saveEvery(1),
});

const text = z.string().trim().min(1);
const reflection = z.object({
  lesson: text,
  tags: z
    .record(
      z.string(),
      z
        .string()
        .toLowerCase()
        .pipe(z.enum(["helpful", "harmful", "neutral"])),
    )
    .default({}),
});
const curation = z.object({ bullets: z.array(z.object({ section: z.string().default(""), content: text })) });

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

export const ace: Method<z.output<typeof aceSettings>> = {
  needs: "rewards",
  remembers: { part: "playbook", tokens: (context) => Math.min(50_000, context / 4) },
  schedule: ({ batchSize, epochs = 1 }, rows) => stepsOnly(epochs * Math.ceil(rows / batchSize), batchSize),
  async step({ batch, settings: { sections, reflector }, memory, budget, tokenizer, attempt, reflect }) {
    const before = memory.playbook ?? [];
    const prompts = (await attempt(batch)).map(async (own) =>
      reflectorPrompt(before, systemOf(own.example.messages), await describe(own, reflector.rowTokens, tokenizer)),
    );
    const reflections = (await reflect(await Promise.all(prompts))).flatMap(
      (reply) => objectIn(reply, reflection) ?? [],
    );
    const withTags = reflections.reduce((playbook, { tags }) => tagged(playbook, tags), before);
    const lessons = reflections.map(({ lesson }) => tokenizer.asPlainText(lesson));
    const replies = lessons.length > 0 ? await reflect([curatorPrompt(withTags, sections, lessons)]) : [];
    const curations = replies.flatMap((reply) => objectIn(reply, curation) ?? []);
    const offered = curations
      .flatMap(({ bullets }) => bullets)
      .map(({ section, content }) => ({
        section: sections.find((name) => name === section) ?? sections.at(-1) ?? "",
        content,
      }));
    const { playbook, counts } = await extended(withTags, offered, budget, tokenizer);
    const asked = batch.length + replies.length;
    return {
      memory: { playbook },
      counts: { reflections: asked, unparsed: asked - reflections.length - curations.length, ...counts },
    };
  },
  shortfall: ({ added, reflections = 0, unparsed, overBudget }) =>
    added
      ? undefined
      : `no bullet was added. Of ${counted(reflections, "reflection")}, ${unparsed} couldn't be parsed${overBudget ? `, and memoryTokens kept out ${counted(overBudget, "bullet")}` : ""}`,
};
