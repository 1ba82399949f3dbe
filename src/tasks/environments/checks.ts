// What an environment gives back is checked where it runs, so that a mistake is named at once.

import { omit, pick } from "es-toolkit";
import { z } from "zod";
import type { Message } from "../../core/chat/messages.js";
import { toolCall } from "../../core/chat/tool-calls.js";
import type { EnvironmentCase, Opening, Reaction } from "../../core/episodes/environment.js";
import { placeOf } from "../../support/problems.js";
import { knownKeys, unknownKeyIn } from "../../support/unknown-keys.js";

const fields = z.record(z.string(), z.unknown());

/** Keys of OpenAI's messages and tools that change nothing here, so that those can be given as they are. */
const passedOver = z.unknown().optional();

const call = z
  .strictObject({
    id: z.string().optional(),
    function: z.strictObject({ name: z.string(), arguments: z.union([z.string(), fields]) }),
    type: passedOver,
    index: passedOver,
  })
  .transform(({ id, function: { name, arguments: given } }) =>
    toolCall(id, name, typeof given === "string" ? given : JSON.stringify(given)),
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
  reasoning_content: passedOver,
  reasoning: passedOver,
  refusal: passedOver,
  annotations: passedOver,
  weight: passedOver,
});
const message = turn.transform((given) => pick(given, ["role", "content", "tool_calls", "tool_call_id", "name"]));

const offered = z.strictObject({
  name: z.string().min(1),
  description: z.string().optional(),
  parameters: fields.optional(),
  strict: passedOver,
  type: passedOver,
});
// Not a union of the two forms, whose error would name no key.
const tool = z
  .preprocess(
    (given) => ("function" in Object(given) ? given : { function: given }),
    z.strictObject({ function: offered, type: passedOver }),
  )
  .transform((given) => ({ type: "function" as const, function: omit(given.function, ["strict", "type"]) }));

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
    .transform((own) => own || undefined),
  failure: z.enum(["wrong state", "invalid action"]).optional(),
  tasksDone: z.int().min(0).optional(),
});

const solution: z.ZodType<Message> = z
  .preprocess((given) => (typeof given === "string" ? { content: given } : given), turn.extend({ role: passedOver }))
  .transform((given) => ({ role: "assistant" as const, ...pick(given, ["content", "tool_calls"]) }));

const oneCase: z.ZodType<EnvironmentCase> = z.looseObject({
  id: z.union([z.string().min(1), z.number().transform(String)], { error: "must be a text or a number" }),
});

function checking<Shape>(shape: z.ZodType<Shape>, what: string): (given: unknown) => Shape {
  return (given) => {
    const { data, error } = shape.safeParse(given, { error: knownKeys });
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
  case: checking(oneCase, "cases such as { id }"),
};
