// How retrieved text enters a prompt: before the last user message, under its title and date.

import { z } from "zod";
import { type Message, questionIn } from "../chat/messages.js";
import type { ChatTokenizer } from "../chat/tokenizer.js";
import type { Retrievable, Retriever } from "./retriever.js";

/** A statement that would have to be cut to fewer tokens than this is left out. */
const LEAST_TOKENS = 16;

export const retrievalSettings = z.strictObject({
  topK: z.int().positive().default(3).describe("Most statements that are retrieved for a question."),
  memoryTokens: z.int().positive().default(512).describe("Most tokens that they add to a prompt."),
});

export type RetrievalSettings = z.output<typeof retrievalSettings>;

export interface Retrieval extends RetrievalSettings {
  retriever: Retriever;
}

/** All that goes before the question. Excerpts in a row from one place share a heading. */
export function preambleOf(excerpts: Retrievable[], tokenizer: ChatTokenizer): string {
  const headings = excerpts.map(({ title, date, section }) => `${title} (${date})${section ? `, ${section}` : ""}:`);
  const parts = excerpts.map(({ content_split: text }, position) =>
    headings[position] === headings[position - 1] ? `\n${text}` : `\n\n${headings[position]}\n${text}`,
  );
  return tokenizer.asPlainText(`Use this text where it helps.${parts.join("")}\n\nQuestion: `);
}

export function withExcerpts(messages: Message[], excerpts: Retrievable[], tokenizer: ChatTokenizer): Message[] {
  if (excerpts.length === 0) return messages;
  const asked = messages.findLastIndex(({ role }) => role === "user");
  const preamble = preambleOf(excerpts, tokenizer);
  return messages.map((turn, position) => (position === asked ? { ...turn, content: preamble + turn.content } : turn));
}

/** Those of the ranked statements that fit in `budget` tokens. The best one is shortened rather than left out. */
async function fitting(ranked: Retrievable[], budget: number, tokenizer: ChatTokenizer): Promise<Retrievable[]> {
  const tokensOf = async (excerpts: Retrievable[]): Promise<number> =>
    (await tokenizer.encodeOnce(preambleOf(excerpts, tokenizer))).length;
  const kept: Retrievable[] = [];
  for (const statement of ranked) {
    if ((await tokensOf([...kept, statement])) <= budget) kept.push(statement);
    else if (kept.length === 0) {
      const room = budget - (await tokensOf([{ ...statement, content_split: "" }]));
      if (room < LEAST_TOKENS) return [];
      const text = await tokenizer.shorten(tokenizer.asPlainText(statement.content_split), room);
      return [{ ...statement, content_split: text }];
    }
  }
  return kept;
}

/** The chat with the statements that match its last user message. `room` is what the context has left for them. */
export async function withRetrieved(
  messages: Message[],
  { retriever, topK, memoryTokens }: Retrieval,
  tokenizer: ChatTokenizer,
  room: number,
): Promise<Message[]> {
  const ranked = retriever.search(questionIn(messages), topK);
  return withExcerpts(messages, await fitting(ranked, Math.min(memoryTokens, room), tokenizer), tokenizer);
}
