// The ways in which a case is put to a model.

import { saidIn } from "../core/chat/messages.js";
import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import { type ChatLine, promptTokens } from "../core/rows.js";
import type { Episode, HintValues } from "../core/task.js";
import { at } from "../support/lists.js";
import { draw } from "../support/random.js";
import { characterF1 } from "./scoring/matching.js";

function hinted(line: ChatLine, hint: string, { output, feedback }: HintValues, tokenizer: ChatTokenizer): ChatLine {
  const last = line.messages.length - 2;
  const question = at(line.messages, last);
  const answer = at(line.messages, last + 1);
  const right = answer.tool_calls ? line.label : answer.content;
  const fills: Record<string, string | undefined> = {
    "{answer}": output === undefined ? right : tokenizer.asPlainText(saidIn(output)),
    "{feedback}": feedback && tokenizer.asPlainText(feedback),
  };
  const content = `${question.content}\n\n${hint.replace(/\{(?:answer|feedback)\}/g, (name) => fills[name] ?? name)}`;
  return { ...line, messages: line.messages.with(last, { ...question, content }) };
}

/** A chat, up to its last answer. */
export function question(line: ChatLine, judge: Episode["judge"]): Episode {
  return {
    prompt: (reader) => promptTokens(line, reader),
    hintedPrompt: (reader, hint, shown = {}) => promptTokens(hinted(line, hint, shown, reader.tokenizer), reader),
    judge,
  };
}

/** How much of what precedes a continuation the teacher is shown with it, so that it can find its place. */
const LEAD_IN_TOKENS = 16;

/**
 * Plain text asks nothing, so a model is given it up to a seeded place in its second half, and goes on. Its reward is
 * how like the real next `length` tokens that is.
 */
export function continuation(text: Int32Array, length: number, seed: number, tokenizer: ChatTokenizer): Episode {
  const earliest = Math.ceil(text.length / 2);
  const cut = earliest + Math.floor(draw(seed, "cut") * Math.max(0, text.length - length - earliest + 1));
  const [given, wanted] = [text.subarray(0, cut), text.subarray(cut, cut + length)];
  return {
    prompt: async () => given,
    async hintedPrompt(_reader, _hint, { output } = {}) {
      const shown = output === undefined ? wanted : await tokenizer.encodeOnce(output);
      const [start, own] = [tokenizer.textStart, given.subarray(tokenizer.textStart.length)];
      const hint = [...own.subarray(-LEAD_IN_TOKENS), ...shown, ...(await tokenizer.encode("\n\n"))];
      return Int32Array.from([...start, ...hint, ...own]);
    },
    judge: async (output) => ({
      answer: output || null,
      reward: characterF1(
        output,
        await tokenizer.decode([...wanted].filter((id) => !tokenizer.stopTokens.includes(id))),
      ),
    }),
  };
}
