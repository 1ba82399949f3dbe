// A request for replies, whichever route it came by, and each sample's way from tokens to a choice.

import { setImmediate } from "node:timers/promises";
import { range } from "es-toolkit";
import type { ChatTokenizer, TextTokenizer } from "../core/chat/tokenizer.js";
import type { WrittenCall } from "../core/chat/tool-calls.js";
import type { Conversation } from "../core/chat/tool-prompts.js";
import type { LogitControls, OutputDelta } from "../engines/contract.js";
import { at } from "../support/lists.js";

export interface Chat extends Conversation {
  samples: number;
  maxTokens?: number | undefined;
  temperature?: number | undefined;
  topP: number;
  seed: number;
  stop: string[];
  steering: LogitControls;
}

interface TokenLogprob {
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
  /** The name of the state that answered. */
  state: string;
  choices: Choice[];
  promptTokens: number;
  completionTokens: number;
  cachedTokens: number;
  seconds: number;
}

/** More of one choice's content. */
export interface Delta {
  sample: number;
  text: string;
  logprobs: Logprobs;
}

const PART_OF_A_CHARACTER = "\uFFFD";
/** No character takes more tokens, so a longer run of broken bytes will stay broken. */
const MOST_HELD_TOKENS = 8;

/** Batches the tokenizer's calls, since handing one to its thread takes far longer than decoding a token or two. */
export class Detokenizer {
  private waiting?: { lists: number[][]; texts: Promise<string[]> } | undefined;

  constructor(private readonly tokenizer: TextTokenizer) {}

  /** Waits for the others that are asked for in this turn of the event loop. */
  async decode(tokens: number[]): Promise<string> {
    if (!this.waiting) {
      const lists: number[][] = [];
      this.waiting = { lists, texts: this.decodeSoon(lists) };
    }
    const { lists, texts } = this.waiting;
    const place = lists.push(tokens) - 1;
    return at(await texts, place);
  }

  private async decodeSoon(lists: number[][]): Promise<string[]> {
    await setImmediate();
    this.waiting = undefined;
    return this.tokenizer.decodeBatch(lists);
  }
}

interface ChoiceOptions {
  tokenizer: ChatTokenizer;
  detokenizer: Detokenizer;
  stops: string[];
  callMark: string | undefined;
  callsIn(text: string): WrittenCall[];
}

/** How much of the text's end could be the start of `mark`. */
function overlap(text: string, mark: string): number {
  return range(Math.min(mark.length - 1, text.length), 0, -1).find((size) => text.endsWith(mark.slice(0, size))) ?? 0;
}

/** Shows whole characters only, and nothing that may yet turn out to be a stop string or a call. */
export class ChoiceWriter {
  readonly tokens: number[] = [];
  /** Set once the sample has ended. */
  choice?: Choice;
  private readonly logprobs: Logprobs = [];
  private text = "";
  /** Tokens up to `decoded` are in the text. Those from `before` on are decoded again, since they decide what spaces follow. */
  private window = { before: 0, decoded: 0 };
  private sent = { characters: 0, logprobs: 0 };

  constructor(
    private readonly sample: number,
    private readonly options: ChoiceOptions,
  ) {}

  hasEnded(): boolean {
    return this.choice !== undefined;
  }

  private async tokenLogprob(token: number, logprob: number): Promise<TokenLogprob> {
    const { tokenizer, detokenizer } = this.options;
    // After another token, since some tokenizers drop a text's first space.
    const [lead, text] = await Promise.all(
      [[], [token]].map((tokens) => detokenizer.decode([tokenizer.endToken, ...tokens])),
    );
    const piece = text?.slice(lead?.length) ?? "";
    return { token: piece, logprob, bytes: piece.includes(PART_OF_A_CHARACTER) ? null : [...Buffer.from(piece)] };
  }

  private async decode(end: number, isLast: boolean): Promise<void> {
    const { detokenizer } = this.options;
    const { before, decoded } = this.window;
    const [text, known] = await Promise.all([
      detokenizer.decode(this.tokens.slice(before, end)),
      detokenizer.decode(this.tokens.slice(before, decoded)),
    ]);
    if (!isLast && text.endsWith(PART_OF_A_CHARACTER) && end - decoded < MOST_HELD_TOKENS) return;
    this.text += text.slice(known.length);
    this.window = { before: decoded, decoded: end };
  }

  private end(finish: Choice["finish"]): void {
    const { text: output, tokens, logprobs } = this;
    const start = this.options.callMark ? output.indexOf(this.options.callMark) : -1;
    const calls = start < 0 ? [] : this.options.callsIn(output.slice(start));
    const content = calls.length > 0 ? output.slice(0, start) : output;
    this.choice = { content, calls, finish: calls.length > 0 ? "tool_calls" : finish, logprobs, output, tokens };
  }

  private async add(
    token: number,
    scores: OutputDelta["logprobs"][number] | undefined,
    isLast: boolean,
  ): Promise<void> {
    const { tokenizer, stops } = this.options;
    const endsTurn = tokenizer.stopTokens.includes(token);
    this.tokens.push(token);
    if (scores && !endsTurn) {
      const top = await Promise.all(scores.top.map((candidate) => this.tokenLogprob(...candidate)));
      this.logprobs.push({ ...(await this.tokenLogprob(token, scores.logprob)), top_logprobs: top });
    }
    await this.decode(this.tokens.length - Number(endsTurn), isLast);
    const stopsAt = stops.map((stop) => this.text.indexOf(stop, this.sent.characters)).filter((place) => place >= 0);
    if (stopsAt.length > 0) this.text = this.text.slice(0, Math.min(...stopsAt));
    if (stopsAt.length > 0 || isLast) this.end(stopsAt.length > 0 || endsTurn ? "stop" : "length");
  }

  private settledText(): string {
    const { text } = this;
    const { stops, callMark } = this.options;
    if (this.choice) return this.choice.content;
    const call = callMark ? text.indexOf(callMark, this.sent.characters) : -1;
    const held = Math.max(0, ...[...stops, callMark ?? ""].map((mark) => overlap(text, mark)));
    return text.slice(0, Math.min(call < 0 ? Infinity : call, text.length - held));
  }

  /** Returns what can now be shown. */
  async take({ tokens, logprobs, hasEnded }: OutputDelta): Promise<Delta> {
    for (const [place, token] of tokens.entries())
      if (!this.choice) await this.add(token, logprobs[place], hasEnded && place === tokens.length - 1);
    const text = this.settledText().slice(this.sent.characters);
    const delta = { sample: this.sample, text, logprobs: this.logprobs.slice(this.sent.logprobs) };
    this.sent = { characters: this.sent.characters + text.length, logprobs: this.logprobs.length };
    return delta;
  }
}
