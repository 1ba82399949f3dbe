// Feedback from a log, which has no reply id and so carries its own request and reply.

import { answerTokens } from "../../core/rows.js";
import { LOGGED_PREFIX } from "../../store/learners/folder.js";
import { digest } from "../../support/files/hash.js";
import { RequestError } from "../errors.js";
import { checkMayFit, type ServedModel, tooLong } from "../model.js";
import { chatCompletion } from "../openai/chat-completions.js";
import type { Feedback, KeptChoice, KeptReply } from "./feedback.js";

function invalid(param: string, message: string): RequestError {
  return new RequestError(400, "invalid_value", message, param);
}

/** The id is a hash of the content, so that the same row is known when it comes again. */
export async function loggedReply(feedback: Feedback, model: ServedModel): Promise<{ id: string; reply: KeptReply }> {
  const { tokenizer, context } = model;
  const { messages, tools, response_format, chat_template_kwargs, finish_reason: finish } = feedback;
  const { chat } = chatCompletion({ messages, tools, response_format, chat_template_kwargs, seed: 0 });
  const lastTurn = chat.messages.at(-1)?.role === "assistant" ? chat.messages.pop() : undefined;
  const written = lastTurn?.content ?? feedback.reply;
  if (!chat.messages.at(-1)?.content.trim())
    throw invalid("messages", "The message before the reply is missing or empty.");
  if (lastTurn && feedback.reply !== undefined)
    throw invalid("reply", "messages ends with the assistant's reply, and reply gives another. Keep one.");
  if (lastTurn?.tool_calls) throw invalid("messages", "The reply is a tool call. Give it as text, in reply.");
  if (written === undefined && feedback.answer === undefined)
    throw invalid("reply", "There is no reply for the feedback to be about. Give reply, or the right answer.");
  if (chat.messages.length >= context) throw tooLong(context, context, "messages", "over ");
  await checkMayFit([...chat.messages.map(({ content }) => content), written].join("\n"), model);

  const choices: KeptChoice[] = [];
  if (written !== undefined) {
    const output = tokenizer.asPlainText(written);
    const tokens = await (finish === "length" ? tokenizer.encodeAnswer(output) : answerTokens(output, tokenizer));
    choices.push({ output, tokens: [...tokens] });
  }
  const id = LOGGED_PREFIX + digest([feedback.id, chat, written, finish === "length"]).slice(0, 32);
  return { id, reply: { chat, choices, t: 0 } };
}
