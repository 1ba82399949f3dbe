// The signs that a prompt was too long for an endpoint: most servers refuse it, and Ollama truncates it in silence.

import { sumBy } from "es-toolkit";
import type { APIError } from "openai";
import type { Message } from "../chat/messages.js";

const TOO_MANY_REQUESTS = 429;

const OVERFLOW_SIGNS = [
  /context_length_exceeded|exceeds the context window/, // OpenAI
  /maximum context length|longer than the maximum model length/, // vLLM, and many that copy OpenAI's words
  /exceed_context_size|exceeds the available context size|larger than the max context size/, // llama.cpp
  /longer than the model's context length|exceeds the maximum allowed length/, // SGLang
  /greater than the context length/, // LM Studio
  /prompt is too long|exceed context limit/, // Anthropic
  /exceeds the maximum number of tokens/, // Gemini
  /maximum prompt length/, // xAI
];

/** Words, numbers and runs of Chinese characters, across which tokenizers seldom merge. */
const PIECE = /\p{Script=Han}{1,3}|(?:(?!\p{Script=Han})[\p{L}\p{M}'’])+|\p{N}+/gu;
/** Allows for a tokenizer that does merge some. */
const MARGIN = 0.9;

/** An error may also come within a stream, where it has no status. A rate limit may speak of tokens too. */
export function isOverflow({ status, code, type, message }: APIError): boolean {
  return status !== TOO_MANY_REQUESTS && OVERFLOW_SIGNS.some((sign) => sign.test(`${code} ${type} ${message}`));
}

/** A lower bound on a prompt's tokens in an unknown tokenizer. Earlier replies are left out, as templates may shorten them. */
export function leastTokensOf(messages: Message[]): number {
  const pieces = sumBy(messages, ({ role, content }) =>
    role === "assistant" ? 0 : (content.match(PIECE)?.length ?? 0),
  );
  return Math.floor(MARGIN * pieces);
}
