// The model that reflects: the chain's own, or one behind an OpenAI-compatible endpoint.

import { sum } from "es-toolkit";
import { z } from "zod";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { completeAll } from "../../core/generate/endpoint.js";
import { type Endpoint, endpointSettings } from "../../core/generate/endpoint-settings.js";
import { type GenerationContext, generate } from "../../core/generate/generate.js";
import { type IsRunaway, isLooping } from "../../core/generate/runaway.js";
import type { Primitive } from "../../engines/primitives.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { seedFrom } from "../../support/random.js";
import { counted } from "../../support/words.js";

/** For the chat template's tokens. */
const MARGIN = 64;
/** A reply is generated in rounds, so that a runaway can be ended between them. */
const ROUND_TOKENS = 256;
const DEFAULT_TEMPERATURE = 0.3;

export const reflectorSettings = z
  .strictObject({
    endpoint: endpointSettings.optional(),
    temperature: z.number().min(0).default(DEFAULT_TEMPERATURE).describe("Of its replies."),
    maxTokens: z
      .int()
      .positive()
      .default(4096)
      .describe("In one reply. The chain's own model gets a quarter of its context at most."),
    schema: z
      .boolean()
      .optional()
      .describe(
        "Holds a whole reply to its form with a JSON schema, so that it can always be parsed. By default only the chain's own model, where there is no right answer.",
      ),
    rowTokens: z.int().min(8).default(2048).describe("A longer row loses its middle before it is shown."),
  })
  .prefault({});

export type ReflectorSettings = z.output<typeof reflectorSettings>;

export function primitivesOfReflector({ reflector }: { reflector: ReflectorSettings }): Primitive[] {
  return reflector.schema && !reflector.endpoint ? ["schema"] : [];
}

/** The chain's own model, and one call's seed. The model has the current weights and no memory. */
export interface LocalReflector extends GenerationContext {
  tokenizer: ChatTokenizer;
  seed: number;
  context: number;
}

/** Leaves room for `replyTokens` after `start`, with which the reply is begun. */
export async function localPrompt(
  request: string,
  replyTokens: number,
  { tokenizer, context }: LocalReflector,
  start = "",
): Promise<Int32Array> {
  const room = context - replyTokens - MARGIN - (await tokenizer.encodeOnce(start)).length;
  const content = await tokenizer.shorten(request, room);
  return Int32Array.from(await tokenizer.encode(tokenizer.renderPrompt([{ role: "user", content }]) + start));
}

export async function reflectLocally(
  prompts: string[],
  { temperature, maxTokens }: ReflectorSettings,
  isRunaway: IsRunaway,
  reflector: LocalReflector,
  schema?: object,
): Promise<string[]> {
  const { tokenizer, seed, context } = reflector;
  const most = Math.min(maxTokens, Math.floor(context / 4));
  const replies = await Promise.all(
    prompts.map(async (request, place) => ({
      place,
      prompt: await localPrompt(request, most, reflector),
      tokens: [] as number[],
      text: "",
    })),
  );
  // A schema brings its reply to an end by itself, and can't take one up half-way.
  const round = schema ? most : ROUND_TOKENS;
  for (let done = 0, open = replies; done < most && open.length > 0; done += round) {
    const maxNewTokens = Math.min(round, most - done);
    const sampled = await generate(
      reflector,
      open.map(({ place, prompt, tokens }) => ({
        tokens: Int32Array.from([...prompt, ...tokens]),
        seed: done === 0 ? seedFrom(seed, place) : seedFrom(seed, place, done),
        ...(schema && { schema: tokenizer.schemaOf(schema) }),
      })),
      { maxNewTokens, temperature },
    );
    for (const [row, reply] of open.entries()) {
      reply.tokens.push(...at(at(sampled, row).samples, 0).filter((id) => !tokenizer.stopTokens.includes(id)));
      reply.text = await tokenizer.decode(reply.tokens);
    }
    open = open.filter(({ tokens, text }) => tokens.length === done + maxNewTokens && !isRunaway(text));
  }
  return replies.map(({ text }) => text);
}

export async function reflectRemotely(
  prompts: string[],
  { temperature, maxTokens }: ReflectorSettings,
  endpoint: Endpoint,
  job: Job,
  isRunaway: IsRunaway = isLooping,
  schema?: object,
): Promise<{ replies: string[]; tokens: number }> {
  const sampling = { temperature, mayDropTemperature: temperature === DEFAULT_TEMPERATURE, maxTokens, isRunaway };
  const asks = prompts.map((content) => ({ ...sampling, schema, messages: [{ role: "user" as const, content }] }));
  const completions = await completeAll(asks, endpoint, job);
  const cut = completions.filter(({ ending }) => ending === "cut").length;
  if (cut > 0) {
    const message =
      `${endpoint.model} was cut off in ${cut} of ${counted(completions.length, "reflection")}. Raise reflector.maxTokens, ` +
      `now ${maxTokens}, which a model's thinking counts towards, or the server's context.`;
    job.emit({ type: "warning", message });
  }
  const runaways = completions.filter(({ ending }) => ending === "runaway").length;
  if (runaways > 0) {
    const message = `${endpoint.model} was stopped in ${runaways} of ${counted(completions.length, "reflection")}, for repeating itself or running on.`;
    job.emit({ type: "warning", message });
  }
  return { replies: completions.map(({ text }) => text), tokens: sum(completions.map(({ tokens }) => tokens)) };
}
