// Tells a reply that is going nowhere, so that it can be ended before it has used all its tokens.

import { type IsRunaway, isLooping } from "../../core/generate/looping.js";
import { saidIn } from "../../tasks/scoring/scorer.js";

/** An endpoint's tokenizer isn't at hand, so lengths are in characters. */
const CHARS_A_TOKEN = 4;
const LEAST_PREAMBLE_TOKENS = 1024;

/** What a usable reply must hold. */
export interface Form {
  opens: string;
  /** The most that can be of use from there on. */
  tokens: number;
  /** A JSON schema that holds the reply to it. */
  schema?: object;
}

/** Thinking may be as long as it likes. `maxTokens` bears on the rest, since not every model marks its thinking. */
export function lostFrom(form: Form | undefined, maxTokens: number): IsRunaway {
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
