// In-context learning: the newest examples that fit, as earlier turns of the chat.

import { sum } from "es-toolkit";
import { z } from "zod";
import type { Example } from "../../core/learner.js";
import { afterSystem, type Memory, tokensAdded } from "../../core/memory.js";
import type { ChatTokenizer } from "../../core/tokenizer.js";
import type { Method } from "../method.js";
import { memoryTokens, online, saveEvery, stepsOnly } from "../schedule.js";

/** By default a message is cut so that about this many fit, but never to fewer than this many tokens. */
const ROOM_FOR = { examples: 8, tokens: 128 };

export const iclSettings = z.strictObject({
  method: z.literal("icl").describe("Earlier labelled examples in the prompt. No weight changes."),
  memoryTokens: memoryTokens("half the model's context, up to 16,384"),
  exampleTokens: z
    .int()
    .min(8)
    .optional()
    .describe("A longer message of an example loses its middle. By default an eighth of memoryTokens, or 128."),
  batchSize: z.int().positive().default(8).describe("Rows per step."),
  online,
  saveEvery: saveEvery(50),
});

type Kept = NonNullable<Memory["examples"]>[number];

async function remembered(
  { period, id, messages: whole }: Example,
  most: number,
  tokenizer: ChatTokenizer,
): Promise<Kept> {
  const messages = await Promise.all(
    afterSystem(whole).map(async (turn) =>
      turn.role === "assistant" ? turn : { ...turn, content: await tokenizer.shorten(turn.content, most) },
    ),
  );
  const kept = { id: `${period}/${id}`, messages, tokens: 0 };
  return { ...kept, tokens: await tokensAdded({ examples: [kept] }, tokenizer) };
}

export const icl: Method<z.output<typeof iclSettings>> = {
  needs: "answers",
  neverAnswers: true,
  remembers: { part: "examples", tokens: (context) => Math.min(16_384, context / 2) },
  schedule: ({ batchSize }, rows) => ({ ...stepsOnly(Math.ceil(rows / batchSize), batchSize), order: "given" }),
  async step({ batch, settings, memory, budget, tokenizer }) {
    const most = settings.exampleTokens ?? Math.max(ROOM_FOR.tokens, Math.floor(budget / ROOM_FOR.examples));
    const added = (await Promise.all(batch.map((example) => remembered(example, most, tokenizer)))).filter(
      ({ tokens }) => tokens <= budget,
    );
    const examples = [...(memory.examples ?? []).filter((old) => !added.some(({ id }) => id === old.id)), ...added];
    while (sum(examples.map(({ tokens }) => tokens)) > budget) examples.shift();
    return { memory: { examples }, counts: { added: added.length, tooLong: batch.length - added.length } };
  },
  shortfall: ({ added }) => (added ? undefined : "no example fits. Raise memoryTokens, or lower exampleTokens"),
};
