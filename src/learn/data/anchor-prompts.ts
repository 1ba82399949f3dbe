// Anchor prompts where the user gives none: the general ones, or those that a model writes itself.

import { chunk, range, sumBy } from "es-toolkit";
import type { Message } from "../../core/chat/messages.js";
import { generate } from "../../core/generate/generate.js";
import type { TrainingIdentity } from "../../core/plan.js";
import type { LoadedModel } from "../../core/session.js";
import { InputError } from "../../support/errors.js";
import { type Job, meter } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { seedFrom } from "../../support/random.js";
import type { KlSettings } from "../schedule.js";
import { GENERAL_ANCHORS_DIGEST } from "./general-anchors.js";

export const MOST_ANCHORS = 1024;
export const AT_ONCE = 32;
const WRITTEN_TOKENS = { system: 12, user: 32 };

export type Kl = NonNullable<TrainingIdentity["kl"]>;

/** Stands for anchors that come from no file: how many the model writes, or the hash of the general ones. */
export function builtInAnchors({ anchors }: KlSettings): Kl["anchors"] {
  return typeof anchors === "number" ? anchors : GENERAL_ANCHORS_DIGEST;
}

/** A chat model, given its template up to where a turn's text would begin, writes that turn. */
async function writeTurns(role: "system" | "user", chats: Message[][], seeds: number[], loaded: LoadedModel, job: Job) {
  const { engine, tokenizer } = loaded;
  const prompts = await Promise.all(
    chats.map(async (before, row) => {
      const rest: Message[] = role === "system" ? [{ role: "user", content: "?" }] : [];
      // Two renders that differ only in the turn's text part where that text begins.
      const [first = [], second = []] = await Promise.all(
        ["1", "A"].map((content) => tokenizer.encodePrompt([...before, { role, content }, ...rest])),
      );
      const textStart = first.findIndex((token, place) => token !== second[place]);
      return { tokens: Int32Array.from(first.slice(0, Math.max(1, textStart))), seed: seedFrom(at(seeds, row), role) };
    }),
  );
  const sampled = await generate({ engine, tokenizer, job }, prompts, {
    maxNewTokens: WRITTEN_TOKENS[role],
    temperature: 1,
  });
  const turns = sampled.map(({ samples }) => at(samples, 0).filter((token) => !tokenizer.stopTokens.includes(token)));
  const texts = await Promise.all(turns.map((tokens) => tokenizer.decode(tokens)));
  return {
    // Up to the end of its first sentence, since the rest is cut off anywhere.
    texts: texts.map((text) => tokenizer.asPlainText(text.trim().replace(/(?<=[.?!])\s.*$/s, ""))),
    tokens: sumBy(prompts, ({ tokens }) => tokens.length) + turns.flat().length,
  };
}

/** Every other prompt has a system message too, since a task's system message is the likeliest cue for forgetting. */
export async function writePrompts(
  { anchors, seed }: Kl,
  loaded: LoadedModel,
  job: Job,
): Promise<{ items: Message[][]; tokens: number }> {
  const total = Math.min(Number(anchors), MOST_ANCHORS);
  const report = meter(job, "Writing anchors", "rows", total);
  const items: Message[][] = [];
  let tokens = 0;
  for (const rows of chunk(range(total), AT_ONCE)) {
    const seeds = rows.map((row) => seedFrom(seed, "anchor", row));
    const emptyChats = rows.map(() => []);
    const systems = await writeTurns("system", emptyChats, seeds, loaded, job).catch(withoutSystem);
    const openings = rows.map((row, place): Message[] => {
      const content = row % 2 === 1 && systems?.texts[place];
      return content ? [{ role: "system", content }] : [];
    });
    const questions = await writeTurns("user", openings, seeds, loaded, job);
    items.push(
      ...questions.texts.map((content, place): Message[] => [...at(openings, place), { role: "user", content }]),
    );
    tokens += (systems?.tokens ?? 0) + questions.tokens;
    report(items.length);
  }
  return { items, tokens };
}

/** Some templates refuse a system message. */
function withoutSystem(error: unknown): undefined {
  if (!(error instanceof InputError)) throw error;
}
