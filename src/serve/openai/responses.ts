// POST /v1/responses

import { z } from "zod";
import type { Message } from "../../core/chat/messages.js";
import { toolCall } from "../../core/chat/tool-calls.js";
import { at } from "../../support/lists.js";
import type { Chat, Completion } from "../choice.js";
import { parsed } from "../errors.js";
import {
  allowedMode,
  content,
  type Exchange,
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
import { framesOf, outputOf, statusOf } from "./response-output.js";
import type { StoredResponses } from "./stored-responses.js";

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
  z
    .object({ type: z.literal("reasoning"), content: orElse(z.array(z.object({ text: z.string() })), []) })
    .transform(({ content }): Message[] => {
      const thought = content.map(({ text }) => text).join("\n");
      return thought ? [{ role: "assistant", content: "", reasoning_content: thought }] : [];
    }),
]);

const reference = z.strictObject({ type: z.literal("item_reference").nullish(), id: z.string() });
const namedTool = z.object({ type: z.literal("function"), name: z.string() });
const allowedTools = z.object({ type: z.literal("allowed_tools"), mode: allowedMode, tools: z.array(namedTool) });

const format = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text") }),
  z.object({ type: z.literal("json_object") }),
  z.looseObject({ type: z.literal("json_schema"), schema: jsonSchema }),
]);

const request = z.object({
  ...sharedFields,
  input: z.union([z.string(), z.array(z.union([item, reference]))]),
  instructions: orElse(z.string(), null),
  previous_response_id: orElse(z.string(), null),
  store: orElse(z.boolean(), true),
  max_output_tokens: orElse(z.int().positive(), null),
  include: orElse(z.array(z.string()), [] as string[]),
  text: optional(z.object({ format: optional(format) })),
  tools: orElse(z.array(functionOfTool.extend({ type: z.literal("function"), strict: orElse(z.boolean(), null) })), []),
  tool_choice: orElse(z.union([toolMode, namedTool, allowedTools]), "auto" as const),
  metadata: orElse(z.record(z.string(), z.string()), {}),
  background: z.literal(false, { error: "This server answers only while the caller waits" }).nullish(),
  conversation: z.null({ error: "Use previous_response_id" }).optional(),
});

/** A reply's thinking, its text and its calls are separate items here, and one turn to a template. */
function turnsOf(messages: Message[]): Message[] {
  const turns: Message[] = [];
  for (const turn of messages) {
    const last = turns.at(-1);
    const isOnlyThought = last?.reasoning_content && !last.content && !last.tool_calls;
    if (turn.tool_calls && !turn.reasoning_content && last?.role === "assistant")
      last.tool_calls = [...(last.tool_calls ?? []), ...turn.tool_calls];
    else if (isOnlyThought && turn.role === "assistant") Object.assign(last, turn);
    else turns.push({ ...turn });
  }
  return turns;
}

function usageOf({ choices, promptTokens, completionTokens, cachedTokens, seconds }: Completion): object {
  return {
    input_tokens: promptTokens,
    input_tokens_details: { cached_tokens: cachedTokens, cache_write_tokens: 0 },
    output_tokens: completionTokens,
    output_tokens_details: { reasoning_tokens: at(choices, 0).thoughtTokens },
    total_tokens: promptTokens + completionTokens,
    device_seconds: seconds,
  };
}

export function response(body: unknown, stored: StoredResponses, learner: string | undefined): Exchange {
  const asked = parsed(request, body);
  const { input, instructions, previous_response_id: previous, tool_choice: toolChoice } = asked;
  const replyFormat = asked.text?.format ?? { type: "text" };
  const tools = asked.tools.map(({ type, strict: _, ...definition }) => ({ type, function: definition }));
  const toolUse = toolUseOf(tools, toolChoice, asked.parallel_tool_calls);
  const resolved = (sent: Message[] | { id: string }): Message[] =>
    Array.isArray(sent) ? sent : item.parse(stored.item(sent.id, learner));
  const messages = turnsOf([
    ...(previous ? stored.get(previous, learner, "previous_response_id").messages : []),
    ...(typeof input === "string" ? [{ role: "user" as const, content: input }] : input.flatMap(resolved)),
  ]);
  const wantsLogprobs = asked.include.includes("message.output_text.logprobs");
  const chat: Chat = {
    messages: [...(instructions ? [{ role: "system" as const, content: instructions }] : []), ...messages],
    ...toolUse,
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
  const { model, temperature = null, top_p, store, metadata, max_output_tokens, parallel_tool_calls } = asked;
  const opened = {
    ...{ id, object: "response", created_at: nowInSeconds(), status: "in_progress", error: null },
    ...{ model, instructions, temperature, top_p, store, metadata, max_output_tokens, previous_response_id: previous },
    ...{ text: { format: replyFormat }, tools: asked.tools, tool_choice: toolChoice, parallel_tool_calls },
    ...{ truncation: "disabled", incomplete_details: null, output: [], usage: null },
  };
  return {
    id,
    chat,
    isStreamed: asked.stream,
    body(completion) {
      const choice = at(completion.choices, 0);
      const status = statusOf(choice);
      const output = outputOf(choice, id);
      const cut = status === "incomplete" && { incomplete_details: { reason: "max_output_tokens" } };
      const answered = { output, usage: usageOf(completion) };
      const whole = { ...opened, status, ...cut, ...answered, system_fingerprint: completion.state };
      const reply = turnsOf(output.flatMap((part) => item.parse(part)));
      if (store) stored.add(id, { learner, messages: [...messages, ...reply], body: whole });
      return whole;
    },
    frames: framesOf(opened),
  };
}
