// The served model: it answers a chat from the served state, or from a learner's.

import { compact, range, sumBy } from "es-toolkit";
import { LRUCache } from "lru-cache";
import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import { type ChatModel, type PreparedChat, prepareChat, renderChat } from "../core/chat/tool-prompts.js";
import { StreamingGenerator } from "../core/generate/streaming.js";
import type { Memory } from "../core/memory.js";
import { type Retrieval, withRetrieved } from "../core/retrieval/prompt.js";
import { type Prompt, type Schema, SchemaError } from "../engines/contract.js";
import { StoppedError } from "../support/errors.js";
import { at } from "../support/lists.js";
import { bytes, count } from "../support/words.js";
import { type Chat, ChoiceWriter, type Completion, type Delta, Detokenizer } from "./choice.js";
import { RequestError } from "./errors.js";
import type { Host, Slot } from "./host.js";
import type { ServerSettings } from "./settings.js";

/** Dividing by a lower temperature overflows. */
const GREEDY_BELOW = 1e-4;
/** Tokenising takes about 100 bytes a character, so a text that may be far too long is counted in windows of this many. */
const WINDOW_CHARACTERS = 16_384;
/** More than cutting a text into windows adds to its tokens. */
const CUTTING_MARGIN = 1.05;
const USUAL_CHARACTERS_A_TOKEN = 4;

export function tooLong(tokens: number, context: number, what = "messages", bound = ""): RequestError {
  // LiteLLM tells this error by its words.
  const message = `This model's maximum context length is ${count(context)} tokens. However, your ${what} resulted in ${bound}${count(tokens)} tokens.`;
  return new RequestError(400, "context_length_exceeded", message, what === "prompt" ? what : "messages");
}

function usualCharacters(context: number): number {
  return Math.max(WINDOW_CHARACTERS, USUAL_CHARACTERS_A_TOKEN * context);
}

/** Refuses a text that is clearly longer than the context, and tokenises little more of it than would fit. */
export async function checkMayFit(text: string, { tokenizer, context }: ChatModel, what = "messages"): Promise<void> {
  if (text.length <= usualCharacters(context)) return;
  let tokens = 0;
  for (let start = 0; start < text.length; start += WINDOW_CHARACTERS) {
    // A cut may leave half a surrogate pair, which can't be tokenised.
    tokens += (await tokenizer.encodeOnce(text.slice(start, start + WINDOW_CHARACTERS).toWellFormed())).length;
    if (tokens > CUTTING_MARGIN * context) throw tooLong(context, context, what, "over ");
  }
}

/** Drops the middle of a text whose ends would each fill the context. Methods shorten it further, by its tokens. */
export function clipped(text: string, context: number): string {
  const end = usualCharacters(context);
  return text.length <= 2 * end ? text : `${text.slice(0, end)} [...] ${text.slice(-end)}`.toWellFormed();
}

/** A memory's oldest examples give way, until the prompt leaves `room` for the reply. */
async function promptOf(prepared: PreparedChat, memory: Memory, room: number, model: ChatModel): Promise<Int32Array> {
  const { tokenizer, context } = model;
  const bare = renderChat(prepared, { ...memory, examples: [] }, tokenizer);
  await checkMayFit(bare, model);
  const examples = [...(memory.examples ?? [])];
  for (;;) {
    const text = examples.length > 0 ? renderChat(prepared, { ...memory, examples }, tokenizer) : bare;
    const tokens = Int32Array.from(await tokenizer.encodeOnce(text));
    if (examples.length === 0 && tokens.length >= context) throw tooLong(tokens.length, context);
    if (examples.length === 0 || tokens.length + room <= context) return tokens;
    for (let over = tokens.length + room - context; over > 0 && examples.length > 0; )
      over -= examples.shift()?.tokens ?? 0;
  }
}

/** What a learner adds to the served state. */
export interface Personal {
  slot: Slot | null;
  memory: Memory;
  /** Prompts and schemas are cached under it, so that a quick answer tells no caller what another has asked. */
  cacheSalt: string;
}

export type Sampling = Pick<Chat, "samples" | "maxTokens" | "temperature" | "topP" | "seed" | "steering">;

export interface Listener {
  /** The caller has gone. */
  signal?: AbortSignal;
  /** The request can no longer be refused, and this state answers it. */
  onAccepted?(state: string): void | Promise<void>;
  onDelta?(delta: Delta): void;
}

export class ServedModel implements ChatModel {
  readonly stateless: Personal;
  private readonly generator: StreamingGenerator<Slot | null>;
  private readonly detokenizer: Detokenizer;
  private readonly goodSchemas = new LRUCache<string, true>({ max: 64 });

  constructor(
    /** The state's name, which each reply gives. */
    public state: string,
    readonly host: Host,
    readonly tokenizer: ChatTokenizer,
    readonly context: number,
    private readonly vocabulary: number,
    memory: Memory,
    readonly settings: ServerSettings,
    private readonly retrieval?: Retrieval,
  ) {
    this.stateless = { slot: null, memory, cacheSalt: "" };
    this.generator = new StreamingGenerator<Slot | null>(host, settings.engine.restarts);
    this.detokenizer = new Detokenizer(tokenizer);
  }

  private async checkedSchema(jsonSchema: object, cacheSalt: string): Promise<Schema> {
    // A compiled schema is cached by its text, here and in the kernel.
    const schema = this.tokenizer.schemaOf({ ...jsonSchema, $comment: cacheSalt }, this.settings.limits.stringTokens);
    if (!this.goodSchemas.get(schema.json))
      await this.host.runWithRetries(null, (engine) => engine.checkSchema(schema));
    this.goodSchemas.set(schema.json, true);
    return schema;
  }

  private check({ messages, schema, tools, steering }: Chat): void {
    // Each message takes a token at least, and rendering so many would hold up the server.
    if (messages.length >= this.context) throw tooLong(this.context, this.context, "messages", "over ");
    const size = Buffer.byteLength(JSON.stringify([schema, tools]));
    const { schemaBytes } = this.settings.limits;
    if (size > schemaBytes) {
      const message = `The schema and tools take ${bytes(size)}, and this server takes ${bytes(schemaBytes)} (limits.schemaBytes).`;
      throw new RequestError(400, "schema_too_large", message, schema ? "response_format" : "tools");
    }
    this.checkTokens(steering.bias?.map(([token]) => token) ?? [], "logit_bias");
  }

  checkTokens(tokens: number[], param: string): void {
    const unknown = tokens.find((token) => token >= this.vocabulary);
    if (unknown !== undefined)
      throw new RequestError(400, "invalid_value", `The model has no token ${unknown}.`, param);
  }

  /** Retrieved statements take only what the chat leaves of the context, after `room` for the reply. */
  private async prompt(prepared: PreparedChat, memory: Memory, room: number): Promise<Int32Array> {
    const { retrieval, tokenizer, context } = this;
    const bare = await promptOf(prepared, memory, room, this);
    if (!retrieval) return bare;
    const messages = await withRetrieved(prepared.messages, retrieval, tokenizer, context - bare.length - room);
    return messages === prepared.messages ? bare : promptOf({ ...prepared, messages }, memory, room, this);
  }

  /** Throws a StoppedError if the caller goes. */
  async complete(chat: Chat, personal: Personal, listener: Listener = {}): Promise<Completion> {
    const { memory, cacheSalt } = personal;
    const { tokenizer, context } = this;
    const { replyTokens } = this.settings.limits;
    this.check(chat);
    const prepared = prepareChat(chat, this);
    const tokens = await this.prompt(
      prepared,
      memory,
      Math.floor(Math.min(chat.maxTokens ?? replyTokens, context / 4)),
    );
    const schema = prepared.schema && (await this.checkedSchema(prepared.schema, cacheSalt));
    await listener.onAccepted?.(this.state);
    const options = {
      tokenizer,
      detokenizer: this.detokenizer,
      stops: compact([...chat.stop, !schema && tokenizer.nextQuestion]),
      replyFormat: prepared.replyFormat,
    };
    const writers = range(chat.samples).map((sample) => new ChoiceWriter(sample, options));
    return this.decode({ tokens, schema }, chat, personal, writers, listener);
  }

  /** Decodes a sample of the prompt into each writer. Throws a StoppedError if the caller goes. */
  async decode(
    { tokens, schema }: Pick<Prompt, "tokens" | "schema">,
    sampling: Sampling,
    { slot, cacheSalt }: Personal,
    writers: ChoiceWriter[],
    listener: Listener,
  ): Promise<Completion> {
    const { tokenizer, context } = this;
    const { replyTokens, schemaReplyTokens = context } = this.settings.limits;
    if (listener.signal?.aborted) throw new StoppedError();

    const { samples, seed, topP, steering } = sampling;
    const maxNewTokens = Math.min(
      context - tokens.length,
      sampling.maxTokens ?? (schema ? schemaReplyTokens : replyTokens),
    );
    const { temperature: asked = this.settings.temperature } = sampling;
    const temperature = asked < GREEDY_BELOW ? 0 : asked;
    const { stopTokens } = tokenizer;
    const decoding = { ...steering, samples, maxNewTokens, temperature, topP, stopTokens, given: [] };
    const stream = this.generator.generate(slot, { tokens, seed, schema, decoding, cacheSalt });
    const leave = (): void => stream.end();
    listener.signal?.addEventListener("abort", leave);
    let computed = tokens.length;
    try {
      for await (const output of stream.deltas) {
        const writer = at(writers, output.sample);
        if (writer.hasEnded()) continue;
        computed = output.computed;
        const delta = await writer.take(output);
        if (delta.thought || delta.text || delta.logprobs.length > 0) listener.onDelta?.(delta);
        if (writer.choice && !output.hasEnded) stream.end(output.sample);
        const gaveUp = output.hasEnded && writer.tokens.length < maxNewTokens && writer.choice?.finish === "length";
        if (gaveUp) throw new SchemaError("it is too complex.");
      }
    } finally {
      listener.signal?.removeEventListener("abort", leave);
      leave();
    }
    const choices = compact(writers.map(({ choice }) => choice));
    if (choices.length < samples) throw new StoppedError();
    const promptTokens = tokens.length;
    const completionTokens = sumBy(choices, (choice) => choice.tokens.length);
    const cachedTokens = promptTokens - computed;
    return { state: this.state, choices, promptTokens, completionTokens, cachedTokens, seconds: stream.seconds };
  }
}
