// POST /v1/chat/completions

import { range, sumBy } from "es-toolkit";
import { z } from "zod";
import type { Message } from "../../core/chat/messages.js";
import { toolCall } from "../../core/chat/tool-calls.js";
import type { Chat, Completion, Logprobs } from "../choice.js";
import { parsed } from "../errors.js";
import {
  allowedMode,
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
  toolMode,
  toolUseOf,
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
    reasoning: optional(z.string()),
    tool_calls: optional(z.array(call)),
    tool_call_id: optional(z.string()),
  })
  .transform(
    ({ role, reasoning, tool_calls: calls, ...rest }): Message => ({
      ...rest,
      role: role === "developer" ? "system" : role,
      reasoning_content: rest.reasoning_content ?? reasoning,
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

const namedTool = z.object({ function: z.object({ name: z.string() }) }).transform((tool) => tool.function);
const allowedTools = z
  .object({ allowed_tools: z.object({ mode: allowedMode, tools: z.array(namedTool) }) })
  .transform((choice) => choice.allowed_tools);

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
  tool_choice: orElse(z.union([toolMode, namedTool, allowedTools]), "auto" as const),
  functions: z.null({ error: "Use tools" }).optional(),
});

export function usageOf({ choices, promptTokens, completionTokens, cachedTokens, seconds }: Completion): object {
  return {
    prompt_tokens: promptTokens,
    completion_tokens: completionTokens,
    total_tokens: promptTokens + completionTokens,
    prompt_tokens_details: { cached_tokens: cachedTokens },
    completion_tokens_details: { reasoning_tokens: sumBy(choices, (choice) => choice.thoughtTokens) },
    device_seconds: seconds,
  };
}

export function chatCompletion(body: unknown): Exchange {
  const asked = parsed(request, body);
  const chat: Chat = {
    messages: asked.messages,
    ...toolUseOf(asked.tools, asked.tool_choice, asked.parallel_tool_calls),
    schema: asked.response_format,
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
      choices: completion.choices.map(({ thought, content, calls, finish, logprobs }, index) => ({
        index,
        message: {
          role: "assistant",
          content,
          refusal: null,
          ...(thought && { reasoning_content: thought }),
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
      delta: ({ sample, thought, text, logprobs }) => [
        ...(thought ? [chunk(sample, { reasoning_content: thought })] : []),
        ...(text || logprobs.length > 0 ? [chunk(sample, { content: text }, { logprobs: logprobsOf(logprobs) })] : []),
      ],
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
