// Detects a runaway reply, which loops or runs on, so that it can be ended before it has used all its tokens.

import { range } from "es-toolkit";
import { saidIn } from "../chat/messages.js";

const LOOP = { leastChars: 1000, leastTurns: 3, longestTurn: 1000 };

export type IsRunaway = (reply: string) => boolean;

/** Whether the text ends in one stretch of text, over and over. */
export function isLooping(text: string): boolean {
  return range(1, LOOP.longestTurn + 1).some((turn) => {
    const span = Math.max(LOOP.leastChars, LOOP.leastTurns * turn);
    return span <= text.length && text.endsWith(text.slice(-span, -turn));
  });
}

/** An endpoint's tokenizer isn't at hand, so lengths are in characters. */
const CHARS_A_TOKEN = 4;
const LEAST_PREAMBLE_TOKENS = 1024;

/** What a usable reply must hold. */
export interface Form {
  opens: string;
  /** The most tokens that can be of use after `opens`. */
  tokens: number;
  /** A JSON schema that holds the reply to it. */
  schema?: object;
}

/** Marked thinking may be any length. The rest is bounded by `maxTokens`, since not every model marks its thinking. */
export function runawayDetector(form: Form | undefined, maxTokens: number): IsRunaway {
  const preamble = Math.max(LEAST_PREAMBLE_TOKENS, maxTokens / 4);
  return (reply) => {
    if (isLooping(reply)) return true;
    if (!form) return false;
    const said = saidIn(reply);
    const opening = said.indexOf(form.opens);
    const most = opening < 0 ? preamble : Math.max(preamble, opening / CHARS_A_TOKEN + form.tokens);
    return said.length > most * CHARS_A_TOKEN;
  };
}

/** For a text that grows by small pieces: checks often enough to end it soon, and no more. */
export function throttled(isRunaway: IsRunaway): IsRunaway {
  let next = 0;
  return (reply) => {
    if (reply.length < next) return false;
    next = reply.length + Math.max(64, reply.length / 64);
    return isRunaway(reply);
  };
}
