// What OpenAI's two ways of asking have in common.

import { randomBytes, randomInt } from "node:crypto";
import { z } from "zod";
import type { Tool } from "../../core/chat/messages.js";
import { shown } from "../../support/words.js";
import type { Chat, Completion, Delta } from "../choice.js";
import { RequestError } from "../errors.js";

export const jsonSchema = z.record(z.string(), z.unknown());

/** Clients send null for what they leave unset. */
export function orElse<Shape extends z.ZodType, Value>(shape: Shape, value: Value) {
  return shape.nullish().transform((sent) => sent ?? value);
}

export function optional<Shape extends z.ZodType>(shape: Shape) {
  return orElse(shape, undefined);
}

const textPart = z.union(
  [
    z.object({ type: z.enum(["text", "input_text", "output_text"]), text: z.string() }).transform(({ text }) => text),
    z.object({ type: z.literal("refusal"), refusal: z.string() }).transform(({ refusal }) => refusal),
  ],
  { error: "This server takes only text" },
);

export const content = z.union([z.string(), z.array(textPart).transform((parts) => parts.join("\n"))], {
  error: "It must be a text, or a list of parts that are texts",
});

export const functionOfTool = z.object({
  name: z.string().min(1),
  description: optional(z.string()),
  parameters: optional(jsonSchema),
});

export const sharedFields = {
  model: orElse(z.string(), "gainchain"),
  stream: orElse(z.boolean(), false),
  temperature: optional(z.number().min(0).max(2)),
  top_p: orElse(z.number().min(0).max(1), 1),
  seed: optional(z.number().refine(Number.isInteger, "It must be a whole number")),
  top_logprobs: optional(z.int().min(0).max(20)),
  parallel_tool_calls: orElse(z.boolean(), true),
  chat_template_kwargs: optional(z.record(z.string(), z.unknown())),
};

export function samplingOf(request: z.output<z.ZodObject<typeof sharedFields>>) {
  const { temperature, top_p: topP, seed = randomInt(2 ** 31), chat_template_kwargs: templateSettings } = request;
  return { temperature, topP, seed, templateSettings };
}

export const toolMode = z.enum(["auto", "none", "required"]);
export const allowedMode = z.enum(["auto", "required"]);

type ToolChoice = Chat["toolChoice"] | { mode: z.output<typeof allowedMode>; tools: { name: string }[] };

/** With a list of allowed tools, the model is offered only those. */
export function toolUseOf(
  tools: Tool[],
  choice: ToolChoice,
  isParallel: boolean,
): Pick<Chat, "tools" | "toolChoice" | "parallelCalls"> {
  const isList = typeof choice === "object" && "mode" in choice;
  const names = (typeof choice === "string" ? [] : isList ? choice.tools : [choice]).map(({ name }) => name);
  const toolChoice = isList ? choice.mode : choice;
  const offered = isList ? tools.filter((tool) => names.includes(tool.function.name)) : tools;
  const lacksNamed = names.some((name) => !tools.some((tool) => tool.function.name === name));
  if (lacksNamed || (toolChoice === "required" && offered.length === 0)) {
    const message = `tool_choice is ${shown(choice)}, but tools has no such function.`;
    throw new RequestError(400, "invalid_value", message, "tool_choice");
  }
  return { tools: offered, toolChoice, ...(!isParallel && { parallelCalls: false }) };
}

export function newId(prefix: string): string {
  return prefix + randomBytes(16).toString("hex");
}

export function nowInSeconds(): number {
  return Math.floor(Date.now() / 1000);
}

export interface Frame {
  event?: string;
  data: string;
}

/** One request, and the wire form of its answer. */
export interface Exchange extends Wire {
  id: string;
  chat: Chat;
}

export interface Wire {
  isStreamed: boolean;
  /** The whole answer. It is asked for once, even of a stream. */
  body(completion: Completion): object;
  frames: {
    opening(state: string): Frame[];
    delta(delta: Delta): Frame[];
    closing(completion: Completion, body: object): Frame[];
    failure(error: RequestError): Frame[];
  };
}
