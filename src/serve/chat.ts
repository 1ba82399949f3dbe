// A request for replies and its result, whichever route it came by. Both are plain data.

import type { WrittenCall } from "../core/chat/tool-calls.js";
import type { Conversation } from "../core/chat/tool-prompts.js";
import type { LogitControls } from "../engines/contract.js";

export interface Chat extends Conversation {
  samples: number;
  maxTokens?: number | undefined;
  temperature?: number | undefined;
  topP: number;
  seed: number;
  stop: string[];
  steering: LogitControls;
}

export interface TokenLogprob {
  token: string;
  logprob: number;
  /** Null for a token that is only part of a character. */
  bytes: number[] | null;
}

export type Logprobs = (TokenLogprob & { top_logprobs: TokenLogprob[] })[];

export interface Choice {
  content: string;
  calls: WrittenCall[];
  finish: "stop" | "length" | "tool_calls";
  logprobs: Logprobs;
  /** All that the model wrote, calls included, as text and as tokens. */
  output: string;
  tokens: number[];
}

export interface Completion {
  choices: Choice[];
  promptTokens: number;
  cachedTokens: number;
  seconds: number;
}

/** More of one choice's content. */
export interface Delta {
  sample: number;
  text: string;
  logprobs: Logprobs;
}
