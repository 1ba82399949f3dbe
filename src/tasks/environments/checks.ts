// What an environment gives back is checked where it runs, so that a mistake is named at once.

import { omit, pick } from "es-toolkit";
import { z } from "zod";
import type { Message } from "../../core/chat/messages.js";
import { toolCall } from "../../core/chat/tool-calls.js";
import type { EnvironmentCase, Opening, Reaction } from "../../core/episodes/environment.js";
import { placeOf } from "../../support/problems.js";
import { knownKeys, unknownKeyIn } from "../../support/unknown-keys.js";

const fields = z.record(z.string(), z.unknown());

/** Keys of OpenAI's messages and tools that change nothing here, so that its objects can be passed unchanged. */
const ignored = z.unknown().optional();

const call = z
  .strictObject({
    id: z.string().optional(),
    function: z.strictObject({ name: z.string(), arguments: z.union([z.string(), fields]) }),
    type: ignored,
    index: ignored,
  })
  .transform(({ id, function: { name, arguments: args } }) =>
    toolCall(id, name, typeof args === "string" ? args : JSON.stringify(args)),
  );

const turn = z.strictObject({
  role: z.enum(["system", "user", "assistant", "tool"]),
  content: z
    .string()
    .nullish()
    .transform((content) => content ?? ""),
  tool_calls: z.array(call).optional(),
  tool_call_id: z.string().optional(),
  name: z.string().optional(),
  reasoning_content: ignored,
  reasoning: ignored,
  refusal: ignored,
  annotations: ignored,
  weight: ignored,
});
const message = turn.transform((value) => pick(value, ["role", "content", "tool_calls", "tool_call_id", "name"]));

const offered = z.strictObject({
  name: z.string().min(1),
  description: z.string().optional(),
  parameters: fields.optional(),
  strict: ignored,
  type: ignored,
});
// Not a union of the two forms, whose error would name no key.
const tool = z
  .preprocess(
    (value) => ("function" in Object(value) ? value : { function: value }),
    z.strictObject({ function: offered, type: ignored }),
  )
  .transform((value) => ({ type: "function" as const, function: omit(value.function, ["strict", "type"]) }));

const opening: z.ZodType<Opening> = z.strictObject({
  messages: z.array(message).min(1),
  tools: z.array(tool).optional(),
  toolChoice: z.enum(["auto", "required"]).optional(),
  schema: fields.optional(),
  turns: z.int().positive().optional(),
  tokens: z.int().positive().optional(),
  seconds: z.number().positive().optional(),
});

const reaction: z.ZodType<Reaction> = z.strictObject({
  messages: z.array(message).default([]),
  reward: z.union([z.number(), z.boolean().transform(Number)], { error: "must be a finite number" }).default(0),
  done: z.boolean().default(false),
  feedback: z
    .string()
    .nullish()
    .transform((text) => text || undefined),
  failure: z.enum(["wrong state", "invalid action"]).optional(),
  tasksDone: z.int().min(0).optional(),
});

const solution: z.ZodType<Message> = z
  .preprocess((value) => (typeof value === "string" ? { content: value } : value), turn.extend({ role: ignored }))
  .transform((value) => ({ role: "assistant" as const, ...pick(value, ["content", "tool_calls"]) }));

const environmentCase: z.ZodType<EnvironmentCase> = z.looseObject({
  id: z.union([z.string().min(1), z.number().transform(String)], { error: "must be a text or a number" }),
});

function checking<Shape>(shape: z.ZodType<Shape>, what: string): (value: unknown) => Shape {
  return (value) => {
    const { data, error } = shape.safeParse(value, { error: knownKeys });
    if (!error) return data;
    const unknown = unknownKeyIn(error.issues);
    if (unknown) throw new Error(`it gave ${unknown}`);
    const { path = [], message } = error.issues[0] ?? {};
    throw new Error(
      `it must give ${what}, but ${path.length > 0 ? placeOf(path) : "what it gave"} can't be used (${message}).`,
    );
  };
}

export const checked = {
  opening: checking(opening, "{ messages }"),
  reaction: checking(reaction, "{ messages, reward, done }"),
  solution: checking(solution, "a text or a message"),
  case: checking(environmentCase, "cases such as { id }"),
};
