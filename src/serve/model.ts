// The served model: it answers a chat from the served state, or from a learner's.

import { compact, range } from "es-toolkit";
import { LRUCache } from "lru-cache";
import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import { type CallFormat, callFormatOf, callsIn } from "../core/chat/tool-calls.js";
import { arrange, type Speaker } from "../core/chat/tool-prompts.js";
import { StreamingGenerator } from "../core/generate/streaming.js";
import type { Memory } from "../core/memory.js";
import { type Schema, SchemaError } from "../engines/contract.js";
import { StoppedError } from "../support/errors.js";
import { at } from "../support/lists.js";
import { bytes } from "../support/words.js";
import type { Chat, Completion, Delta } from "./chat.js";
import { ChoiceWriter, Detokenizer } from "./choice.js";
import { RequestError } from "./errors.js";
import type { Host, Slot } from "./host.js";
import { promptOf, tooLong } from "./prompt.js";
import type { ServerSettings } from "./settings.js";

/** Dividing by a lower temperature overflows. */
const GREEDY_BELOW = 1e-4;

/** All that a reply depends on besides its request. */
interface ServedState {
  slot: Slot | null;
  memory: Memory;
  /** Prompts and schemas are cached under it, so that a quick answer tells no caller what another has asked. */
  cacheSalt: string;
}

export interface Listener {
  /** The caller has gone. */
  signal?: AbortSignal;
  /** The request can no longer be refused. */
  onAccepted?(): void | Promise<void>;
  onDelta?(delta: Delta): void;
}

export class ServedModel implements Speaker {
  readonly calls: CallFormat;
  readonly stateless: ServedState;
  private readonly generator: StreamingGenerator<Slot | null>;
  private readonly detokenizer: Detokenizer;
  private readonly goodSchemas = new LRUCache<string, true>({ max: 64 });

  constructor(
    readonly host: Host,
    readonly tokenizer: ChatTokenizer,
    readonly context: number,
    private readonly vocabulary: number,
    memory: Memory,
    readonly settings: ServerSettings,
  ) {
    this.calls = callFormatOf(tokenizer);
    this.stateless = { slot: null, memory, cacheSalt: "" };
    this.generator = new StreamingGenerator<Slot | null>(host, settings.engine.restarts);
    this.detokenizer = new Detokenizer(tokenizer);
  }

  private async checkedSchema(jsonSchema: object, cacheSalt: string): Promise<Schema> {
    // A compiled schema is cached by its text, here and in the kernel.
    const schema = this.tokenizer.schemaOf({ ...jsonSchema, $comment: cacheSalt }, this.settings.limits.stringTokens);
    if (!this.goodSchemas.get(schema.json))
      await this.host.withRestarts(() => this.host.run(null, (engine) => engine.checkSchema(schema)));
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
    const [unknown] = steering.bias?.find(([token]) => token >= this.vocabulary) ?? [];
    if (unknown !== undefined)
      throw new RequestError(400, "invalid_value", `The model has no token ${unknown}.`, "logit_bias");
  }

  /** Throws a StoppedError if the caller goes. */
  async complete(chat: Chat, { slot, memory, cacheSalt }: ServedState, listener: Listener = {}): Promise<Completion> {
    const { tokenizer, context, calls } = this;
    const { replyTokens, schemaReplyTokens = context } = this.settings.limits;
    this.check(chat);
    const arranged = arrange(chat, this);
    const tokens = await promptOf(arranged, memory, Math.min(chat.maxTokens ?? replyTokens, context / 4), this);
    const schema = arranged.schema && (await this.checkedSchema(arranged.schema, cacheSalt));
    await listener.onAccepted?.();
    if (listener.signal?.aborted) throw new StoppedError();

    const { samples, seed, topP, steering } = chat;
    const maxNewTokens = Math.min(
      context - tokens.length,
      chat.maxTokens ?? (schema ? schemaReplyTokens : replyTokens),
    );
    const { temperature: asked = this.settings.temperature } = chat;
    const temperature = asked < GREEDY_BELOW ? 0 : asked;
    const decoding = {
      ...steering,
      samples,
      maxNewTokens,
      temperature,
      topP,
      stopTokens: tokenizer.stopTokens,
      given: [],
    };
    const options = {
      tokenizer,
      detokenizer: this.detokenizer,
      stops: compact([...chat.stop, !schema && tokenizer.nextQuestion]),
      callMark: arranged.callMark,
      callsIn: (text: string) => callsIn(text, chat.tools, calls),
    };
    const writers = range(samples).map((sample) => new ChoiceWriter(sample, options));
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
        if (delta.text || delta.logprobs.length > 0) listener.onDelta?.(delta);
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
    return { choices, promptTokens: tokens.length, cachedTokens: tokens.length - computed, seconds: stream.seconds };
  }
}
