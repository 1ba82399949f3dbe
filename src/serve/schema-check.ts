// No reply is returned as finished unless it fits its schema, or its call the function's parameters.

import { mayDropRepeats, replySchema } from "../core/schemas/reply-schema.js";
import type { Chat, Choice, Completion } from "./choice.js";
import { RequestError } from "./errors.js";
import type { Listener } from "./model.js";

function checkedChoice(choice: Choice, { schema, tools, stop }: Chat, cacheSalt: string): Choice {
  function refuse(fault: string, param: string): never {
    const advice = stop.length > 0 ? "A stop string may have cut it" : "Decoding can't enforce every rule";
    const message = `The reply doesn't fit its schema: ${fault}. ${advice}, so change the request or sample again.`;
    throw new RequestError(422, "schema_not_met", message, param);
  }
  function checked(text: string, wanted: object | undefined, param: string): string {
    const { json, fault } = replySchema({ ...wanted, $comment: cacheSalt }).check(text);
    return fault ? refuse(fault, param) : json;
  }

  // As in OpenAI's API, a reply that the token limit cut comes back as it is.
  if (choice.finish === "length") return choice;
  if (choice.calls.length === 0)
    return schema
      ? { ...choice, content: checked(choice.content, schema, "response_format") }
      : refuse("it isn't a whole call", "tool_choice");
  const calls = choice.calls.map((call) => {
    const { parameters } = tools.find((tool) => tool.function.name === call.function.name)?.function ?? {};
    const args = checked(call.function.arguments, parameters, "tools");
    return { ...call, function: { ...call.function, arguments: args } };
  });
  return { ...choice, calls };
}

/** `cacheSalt` keeps callers' compiled schemas apart, as their prompts are. */
export async function withSchemaCheck(
  chat: Chat,
  cacheSalt: string,
  listener: Listener,
  complete: (listener: Listener) => Promise<Completion>,
): Promise<Completion> {
  const { schema, toolChoice } = chat;
  if (!schema && (toolChoice === "auto" || toolChoice === "none")) return complete(listener);
  // Text that has been streamed can't be taken back.
  const holdsText = schema !== undefined && mayDropRepeats(schema);
  const holding: Listener = {
    ...listener,
    onDelta: (delta) => delta.logprobs.length > 0 && listener.onDelta?.({ ...delta, text: "" }),
  };
  const completion = await complete(holdsText ? holding : listener);
  const choices = completion.choices.map((choice) => checkedChoice(choice, chat, cacheSalt));
  for (const [sample, { content }] of choices.entries())
    if (holdsText && content) listener.onDelta?.({ sample, thought: "", text: content, logprobs: [] });
  return { ...completion, choices };
}
