// The ways in which a case is put to a model.

import { type ChatLine, promptTokens } from "../core/rows.js";
import type { Episode } from "../core/task.js";
import { at } from "../support/lists.js";

function hinted(line: ChatLine, hint: string): ChatLine {
  const last = line.messages.length - 2;
  const question = at(line.messages, last);
  const answer = at(line.messages, last + 1);
  const content = `${question.content}\n\n${hint.replaceAll("{answer}", () => (answer.tool_calls ? line.label : answer.content))}`;
  return { ...line, messages: line.messages.with(last, { ...question, content }) };
}

/** A chat, up to its last answer. */
export function question(line: ChatLine, judge: Episode["judge"]): Episode {
  return {
    prompt: (reader) => promptTokens(line, reader),
    hintedPrompt: (reader, hint) => promptTokens(hinted(line, hint), reader),
    judge,
  };
}
