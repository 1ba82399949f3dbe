// POST /v1/responses

import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { Message } from "../../core/chat/messages.js";
import { toolCall } from "../../core/chat/tool-calls.js";
import { at } from "../../support/lists.js";
import { shown } from "../../support/words.js";
import type { Chat, Choice, Completion } from "../choice.js";
import { parsed, RequestError } from "../errors.js";
import {
  checkToolChoice,
  content,
  type Exchange,
  type Frame,
  functionOfTool,
  jsonSchema,
  newId,
  nowInSeconds,
  optional,
  orElse,
  samplingOf,
  sharedFields,
} from "./common.js";

const item = z.union([
  z
    .object({
      type: z.literal("message").optional(),
      role: z.enum(["system", "developer", "user", "assistant"]),
      content,
    })
    .transform(({ role, content }): Message[] => [{ role: role === "developer" ? "system" : role, content }]),
  z
    .object({ type: z.literal("function_call"), call_id: z.string(), name: z.string(), arguments: z.string() })
    .transform((call): Message[] => [
      { role: "assistant", content: "", tool_calls: [toolCall(call.call_id, call.name, call.arguments)] },
    ]),
  z
    .object({ type: z.literal("function_call_output"), call_id: z.string(), output: content })
    .transform((call): Message[] => [{ role: "tool", content: call.output, tool_call_id: call.call_id }]),
  z.object({ type: z.literal("reasoning") }).transform((): Message[] => []),
]);

const format = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text") }),
  z.object({ type: z.literal("json_object") }),
  z.looseObject({ type: z.literal("json_schema"), schema: jsonSchema }),
]);

const request = z.object({
  ...sharedFields,
  input: z.union([z.string(), z.array(item)]),
  instructions: orElse(z.string(), null),
  previous_response_id: orElse(z.string(), null),
  store: orElse(z.boolean(), true),
  max_output_tokens: orElse(z.int().positive(), null),
  include: orElse(z.array(z.string()), [] as string[]),
  text: optional(z.object({ format: optional(format) })),
  tools: orElse(z.array(functionOfTool.extend({ type: z.literal("function"), strict: orElse(z.boolean(), null) })), []),
  tool_choice: orElse(
    z.union([z.enum(["auto", "none", "required"]), z.object({ type: z.literal("function"), name: z.string() })]),
    "auto" as const,
  ),
  metadata: orElse(z.record(z.string(), z.string()), {}),
  background: z.literal(false, { error: "This server answers only while the caller waits" }).nullish(),
  conversation: z.null({ error: "Use previous_response_id" }).optional(),
});

const MOST_CHARACTERS = 64_000_000;

interface Stored {
  learner: string | undefined;
  /** The whole conversation, less its instructions, which aren't carried over. */
  messages: Message[];
  body: object;
}

/** The latest responses, which a later request of the same learner can continue. They are held only in memory. */
export class StoredResponses {
  private readonly responses: LRUCache<string, Stored>;

  constructor(most: number) {
    this.responses = new LRUCache({
      max: most,
      maxSize: MOST_CHARACTERS,
      sizeCalculation: (stored) => JSON.stringify(stored).length,
    });
  }

  add(id: string, stored: Stored): void {
    this.responses.set(id, stored);
  }

  get(id: string, learner: string | undefined, param: string | null): Stored {
    const stored = this.responses.get(id);
    if (stored && stored.learner === learner) return stored;
    const message = `No response ${shown(id)} is stored. Only the latest are, until the server stops, and each for its own learner.`;
    throw new RequestError(param ? 400 : 404, param ? "previous_response_not_found" : "not_found", message, param);
  }

  forget(ids: string[]): void {
    for (const id of ids) this.responses.delete(id);
  }

  forgetLearner(learner: string): void {
    for (const [id, stored] of [...this.responses]) if (stored.learner === learner) this.responses.delete(id);
  }
}

/** A reply's text and its calls are separate items here, and one turn to a template. */
function turnsOf(messages: Message[]): Message[] {
  const turns: Message[] = [];
  for (const turn of messages) {
    const last = turns.at(-1);
    if (turn.tool_calls && last?.role === "assistant")
      last.tool_calls = [...(last.tool_calls ?? []), ...turn.tool_calls];
    else turns.push({ ...turn });
  }
  return turns;
}

function turnOf({ content, calls }: Choice): Message {
  const made = calls.map(({ id, function: called }) => toolCall(id, called.name, called.arguments));
  return { role: "assistant", content, ...(made.length > 0 && { tool_calls: made }) };
}

function usageOf({ promptTokens, completionTokens, cachedTokens, seconds }: Completion): object {
  return {
    input_tokens: promptTokens,
    input_tokens_details: { cached_tokens: cachedTokens },
    output_tokens: completionTokens,
    output_tokens_details: { reasoning_tokens: 0 },
    total_tokens: promptTokens + completionTokens,
    device_seconds: seconds,
  };
}

function textPart(text: string, logprobs: Choice["logprobs"] = []) {
  return { type: "output_text", text, annotations: [], logprobs };
}

function outputOf({ content, calls, finish, logprobs }: Choice, messageId: string) {
  const status = finish === "length" ? "incomplete" : "completed";
  const message = { type: "message", id: messageId, status, role: "assistant", content: [textPart(content, logprobs)] };
  return {
    status,
    messages: content || calls.length === 0 ? [message] : [],
    calls: calls.map(({ id, function: called }) => ({
      type: "function_call",
      id: `fc_${id}`,
      call_id: id,
      status,
      ...called,
    })),
  };
}

/** `opened` is the response before it has any output. */
function framesOf(opened: object, messageId: string): Exchange["frames"] {
  let sequence = 0;
  let hasMessage = false;
  const frame = (type: string, fields: object): Frame => ({
    event: type,
    data: JSON.stringify({ type, sequence_number: sequence++, ...fields }),
  });
  const place = { item_id: messageId, output_index: 0, content_index: 0 };
  function openMessage(): Frame[] {
    if (hasMessage) return [];
    hasMessage = true;
    const item = { type: "message", id: messageId, status: "in_progress", role: "assistant", content: [] };
    return [
      frame("response.output_item.added", { output_index: 0, item }),
      frame("response.content_part.added", { ...place, part: textPart("") }),
    ];
  }
  return {
    opening: (state) =>
      ["response.created", "response.in_progress"].map((type) =>
        frame(type, { response: { ...opened, system_fingerprint: state } }),
      ),
    delta: ({ text, logprobs }) =>
      text || hasMessage
        ? [...openMessage(), frame("response.output_text.delta", { ...place, delta: text, logprobs })]
        : [],
    closing({ choices }, response) {
      const { content: text, logprobs } = at(choices, 0);
      const { status, messages, calls } = outputOf(at(choices, 0), messageId);
      return [
        ...messages.flatMap((item) => [
          ...openMessage(),
          frame("response.output_text.done", { ...place, text, logprobs }),
          frame("response.content_part.done", { ...place, part: textPart(text, logprobs) }),
          frame("response.output_item.done", { output_index: 0, item }),
        ]),
        ...calls.flatMap((item, index) => {
          const ids = { item_id: item.id, output_index: messages.length + index };
          return [
            frame("response.output_item.added", { ...ids, item: { ...item, status: "in_progress", arguments: "" } }),
            frame("response.function_call_arguments.delta", { ...ids, delta: item.arguments }),
            frame("response.function_call_arguments.done", { ...ids, name: item.name, arguments: item.arguments }),
            frame("response.output_item.done", { ...ids, item }),
          ];
        }),
        frame(`response.${status}`, { response }),
      ];
    },
    failure: ({ message }) => [
      frame("response.failed", { response: { ...opened, status: "failed", error: { code: "server_error", message } } }),
    ],
  };
}

export function response(body: unknown, stored: StoredResponses, learner: string | undefined): Exchange {
  const asked = parsed(request, body);
  const { input, instructions, previous_response_id: previous, tool_choice: toolChoice } = asked;
  const replyFormat = asked.text?.format ?? { type: "text" };
  const tools = asked.tools.map(({ type, strict: _, ...definition }) => ({ type, function: definition }));
  checkToolChoice(tools, toolChoice);
  const messages = turnsOf([
    ...(previous ? stored.get(previous, learner, "previous_response_id").messages : []),
    ...(typeof input === "string" ? [{ role: "user" as const, content: input }] : input.flat()),
  ]);
  const wantsLogprobs = asked.include.includes("message.output_text.logprobs");
  const chat: Chat = {
    messages: [...(instructions ? [{ role: "system" as const, content: instructions }] : []), ...messages],
    tools,
    toolChoice,
    schema:
      replyFormat.type === "json_schema"
        ? replyFormat.schema
        : replyFormat.type === "json_object"
          ? { type: "object" }
          : undefined,
    samples: 1,
    maxTokens: asked.max_output_tokens ?? undefined,
    ...samplingOf(asked),
    stop: [],
    steering: { logprobs: wantsLogprobs ? (asked.top_logprobs ?? 0) : undefined },
  };
  const id = newId("resp_");
  const messageId = newId("msg_");
  const { model, temperature = null, top_p, store, metadata, max_output_tokens } = asked;
  const opened = {
    ...{ id, object: "response", created_at: nowInSeconds(), status: "in_progress", error: null },
    ...{ model, instructions, temperature, top_p, store, metadata, max_output_tokens, previous_response_id: previous },
    ...{ text: { format: replyFormat }, tools: asked.tools, tool_choice: toolChoice, parallel_tool_calls: true },
    ...{ truncation: "disabled", incomplete_details: null, output: [], usage: null },
  };
  return {
    id,
    chat,
    isStreamed: asked.stream,
    body(completion) {
      const choice = at(completion.choices, 0);
      const { status, messages: replies, calls } = outputOf(choice, messageId);
      const cut = status === "incomplete" && { incomplete_details: { reason: "max_output_tokens" } };
      const answered = { output: [...replies, ...calls], usage: usageOf(completion) };
      const whole = { ...opened, status, ...cut, ...answered, system_fingerprint: completion.state };
      if (store) stored.add(id, { learner, messages: [...messages, turnOf(choice)], body: whole });
      return whole;
    },
    frames: framesOf(opened, messageId),
  };
}
