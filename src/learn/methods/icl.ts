// In-context learning: the newest examples that fit, as earlier turns of the chat.

import { intersection, sum } from "es-toolkit";
import { z } from "zod";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { asPlainTurn } from "../../core/chat/tool-calls.js";
import { messagesOf } from "../../core/episodes/history.js";
import type { Example } from "../../core/learner.js";
import { afterSystem, latestOf, type Memory, tokensAdded } from "../../core/memory.js";
import { at } from "../../support/lists.js";
import { documentsOf, firstPieces } from "../data/examples.js";
import type { JudgedRollout, Method, Outcome } from "../method.js";
import { memoryTokens, online, saveEvery, stepsOnly } from "../schedule.js";

/** By default a message is cut so that about this many fit, but never to fewer than this many tokens. */
const ROOM_FOR = { examples: 8, tokens: 128 };

const SEPARATOR_TOKENS = 2;

export const iclSettings = z.strictObject({
  method: z.literal("icl").describe("Earlier labelled examples in the prompt. No weight changes."),
  memoryTokens: memoryTokens("half the model's context, up to 16,384"),
  exampleTokens: z
    .int()
    .min(8)
    .optional()
    .describe("A longer message of an example loses its middle. By default an eighth of memoryTokens, or 128."),
  recall: z
    .literal("company")
    .optional()
    .describe("For `target: text`: keeps each company's latest filing, and puts it before that company's later ones."),
  batchSize: z.int().positive().default(8).describe("Rows per step."),
  online,
  saveEvery: saveEvery(50),
});

type KeptExample = NonNullable<Memory["examples"]>[number];

async function remembered(
  { period, id, messages: whole }: Example,
  most: number,
  tokenizer: ChatTokenizer,
): Promise<KeptExample> {
  const messages = await Promise.all(
    afterSystem(whole).map(async (turn) =>
      turn.role === "assistant" ? turn : { ...turn, content: await tokenizer.shorten(turn.content, most) },
    ),
  );
  const kept = { id: `${period}/${id}`, messages, tokens: 0 };
  return { ...kept, tokens: await tokensAdded({ examples: [kept] }, tokenizer) };
}

/** An episode as an example. The last word is the assistant's, so that a new opening can follow. */
function withOutcome({ example, samples }: JudgedRollout): Example {
  const { trajectory, feedback = "" } = at(samples, 0);
  if (!trajectory) return example;
  const turns = messagesOf(trajectory).map(asPlainTurn);
  const upToLastReply = turns.slice(0, turns.findLastIndex(({ role }) => role === "assistant") + 1);
  return {
    ...example,
    messages: [...upToLastReply, { role: "user", content: feedback }, { role: "assistant", content: "Noted." }],
  };
}

export const icl: Method<z.output<typeof iclSettings>> = {
  needs: "answers",
  neverAnswers: true,
  episodes: "attempts",
  served: { takes: ["answer"], because: "keeps examples with their right answers", defaults: {} },
  isDated: ({ recall }) => recall !== undefined,
  readsEarlier: ({ recall }) => recall !== undefined,
  remembers: { part: "examples", tokens: (context) => Math.min(16_384, context / 2) },
  schedule: ({ batchSize }, rows) => ({ ...stepsOnly(Math.ceil(rows / batchSize), batchSize), order: "given" }),
  async step({ batch, examples: corpus, settings, memory, budget, tokenizer, attempt }): Promise<Outcome> {
    if (settings.recall) {
      const openings = intersection(firstPieces(corpus), batch);
      const added = await documentsOf(openings, tokenizer, budget - SEPARATOR_TOKENS);
      return {
        memory: { documents: latestOf([...(memory.documents ?? []), ...added], 1) },
        counts: { added: added.length },
      };
    }
    const chats = batch.some((example) => example.case) ? (await attempt(batch)).map(withOutcome) : batch;
    const most = settings.exampleTokens ?? Math.max(ROOM_FOR.tokens, Math.floor(budget / ROOM_FOR.examples));
    const added = (await Promise.all(chats.map((example) => remembered(example, most, tokenizer)))).filter(
      ({ tokens }) => tokens <= budget,
    );
    const examples = [...(memory.examples ?? []).filter((old) => !added.some(({ id }) => id === old.id)), ...added];
    while (sum(examples.map(({ tokens }) => tokens)) > budget) examples.shift();
    return { memory: { examples }, counts: { added: added.length, tooLong: batch.length - added.length } };
  },
  shortfall: ({ added }) => (added ? undefined : "no example fits. Raise memoryTokens, or lower exampleTokens"),
};
