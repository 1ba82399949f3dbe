// POST /v1/chat/completions

import { range } from "es-toolkit";
import { z } from "zod";
import type { Message } from "../../core/chat/messages.js";
import { toolCall } from "../../core/chat/tool-calls.js";
import type { Chat, Completion, Logprobs } from "../choice.js";
import { parsed } from "../errors.js";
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

const MOST = { choices: 128, stops: 16, stopCharacters: 1000 };

const call = z
  .object({ id: optional(z.string()), function: z.object({ name: z.string(), arguments: z.string() }) })
  .transform(({ id, function: called }) => toolCall(id, called.name, called.arguments));

const message = z
  .object({
    role: z.enum(["system", "developer", "user", "assistant", "tool"]),
    content: orElse(content, ""),
    name: optional(z.string()),
    reasoning_content: optional(z.string()),
    tool_calls: optional(z.array(call)),
    tool_call_id: optional(z.string()),
  })
  .transform(
    ({ role, tool_calls: calls, ...rest }): Message => ({
      ...rest,
      role: role === "developer" ? "system" : role,
      tool_calls: calls?.length ? calls : undefined,
    }),
  );

/** Gives the JSON schema that the reply must keep to, if any. */
const format = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text") }).transform(() => undefined),
  z.object({ type: z.literal("json_object") }).transform(() => ({ type: "object" })),
  z
    .object({ type: z.literal("json_schema"), json_schema: z.object({ schema: jsonSchema }) })
    .transform((sent) => sent.json_schema.schema),
]);

const stop = z.string().max(MOST.stopCharacters);
const penalty = optional(z.number().min(-2).max(2));

/** /v1/completions has these too. */
export const decodingFields = {
  n: orElse(z.int().min(1).max(MOST.choices), 1),
  stop: orElse(z.union([stop, z.array(stop).max(MOST.stops)]), []),
  logit_bias: orElse(z.record(z.string().regex(/^\d+$/), z.number().min(-100).max(100)), {}),
  presence_penalty: penalty,
  frequency_penalty: penalty,
  stream_options: optional(z.object({ include_usage: optional(z.boolean()) })),
};

export function decodingOf(
  asked: z.output<z.ZodObject<typeof decodingFields>>,
  logprobs: number | undefined,
): Pick<Chat, "samples" | "stop" | "steering"> {
  const { presence_penalty: presencePenalty, frequency_penalty: frequencyPenalty } = asked;
  const bias = Object.entries(asked.logit_bias).map(([token, size]): [number, number] => [Number(token), Number(size)]);
  return {
    samples: asked.n,
    stop: [asked.stop].flat(),
    steering: { bias, presencePenalty, frequencyPenalty, logprobs },
  };
}

const request = z.object({
  ...sharedFields,
  ...decodingFields,
  messages: z.array(message),
  max_tokens: optional(z.int().positive()),
  max_completion_tokens: optional(z.int().positive()),
  logprobs: orElse(z.boolean(), false),
  response_format: optional(format),
  tools: orElse(z.array(z.object({ type: z.literal("function"), function: functionOfTool })), []),
  tool_choice: orElse(
    z.union([
      z.enum(["auto", "none", "required"]),
      z.object({ function: z.object({ name: z.string() }) }).transform((choice) => choice.function),
    ]),
    "auto" as const,
  ),
  functions: z.null({ error: "Use tools" }).optional(),
});

export function usageOf({ promptTokens, completionTokens, cachedTokens, seconds }: Completion): object {
  return {
    prompt_tokens: promptTokens,
    completion_tokens: completionTokens,
    total_tokens: promptTokens + completionTokens,
    prompt_tokens_details: { cached_tokens: cachedTokens },
    device_seconds: seconds,
  };
}

export function chatCompletion(body: unknown): Exchange {
  const asked = parsed(request, body);
  const { response_format: schema, tools, tool_choice: toolChoice } = asked;
  checkToolChoice(tools, toolChoice);
  const chat: Chat = {
    messages: asked.messages,
    tools,
    toolChoice,
    schema,
    maxTokens: asked.max_completion_tokens ?? asked.max_tokens,
    ...samplingOf(asked),
    ...decodingOf(asked, asked.logprobs ? (asked.top_logprobs ?? 0) : undefined),
  };
  const head = { id: newId("chatcmpl-"), created: nowInSeconds(), model: asked.model, system_fingerprint: "" };
  const logprobsOf = (logprobs: Logprobs): object | null =>
    asked.logprobs ? { content: logprobs, refusal: null } : null;
  const tellsUsage = asked.stream_options?.include_usage === true;
  const frame = (choices: object[], usage: object | null = null): Frame => ({
    data: JSON.stringify({ ...head, object: "chat.completion.chunk", choices, ...(tellsUsage && { usage }) }),
  });
  const chunk = (index: number, delta: object, rest: object = {}): Frame =>
    frame([{ index, delta, logprobs: null, finish_reason: null, ...rest }]);

  return {
    id: head.id,
    chat,
    isStreamed: asked.stream,
    body: (completion) => ({
      ...head,
      system_fingerprint: completion.state,
      object: "chat.completion",
      choices: completion.choices.map(({ content, calls, finish, logprobs }, index) => ({
        index,
        message: {
          role: "assistant",
          content,
          refusal: null,
          ...(calls.length > 0 && { content: content || null, tool_calls: calls }),
        },
        logprobs: logprobsOf(logprobs),
        finish_reason: finish,
      })),
      usage: usageOf(completion),
    }),
    frames: {
      opening(state) {
        head.system_fingerprint = state;
        return range(chat.samples).map((index) => chunk(index, { role: "assistant", content: "" }));
      },
      delta: ({ sample, text, logprobs }) => [chunk(sample, { content: text }, { logprobs: logprobsOf(logprobs) })],
      closing: (completion) => [
        ...completion.choices.flatMap(({ calls, finish }, sample) => [
          ...calls.map((called, index) => chunk(sample, { tool_calls: [{ index, ...called }] })),
          chunk(sample, {}, { finish_reason: finish }),
        ]),
        ...(tellsUsage ? [frame([], usageOf(completion))] : []),
        { data: "[DONE]" },
      ],
      failure: ({ body }) => [{ data: JSON.stringify(body) }],
    },
  };
}
