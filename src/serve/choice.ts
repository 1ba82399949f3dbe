// A request for replies, whichever route it came by, and each sample's way from tokens to a choice.

import { randomBytes } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import type { WrittenCall } from "../core/chat/call-syntaxes.js";
import { type ReplyFormat, type ReplyParts, readReply, withoutPartOf } from "../core/chat/replies.js";
import type { ChatTokenizer, TextTokenizer } from "../core/chat/tokenizer.js";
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
  /** A character may take several tokens, whose bytes join to it. */
  bytes: number[];
}

export type Logprobs = (TokenLogprob & { top_logprobs: TokenLogprob[] })[];

export interface Choice {
  thought: string;
  content: string;
  calls: { id: string; type: "function"; function: WrittenCall }[];
  finish: "stop" | "length" | "tool_calls";
  /** Of the tokens after the thinking. */
  logprobs: Logprobs;
  thoughtTokens: number;
  /** All that the model wrote, thinking and calls included, as text and as tokens. */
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

/** More of one choice's thinking and content. */
export interface Delta {
  sample: number;
  thought: string;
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
  replyFormat: ReplyFormat;
}

/** Mistral's templates take only ids of nine letters and digits. */
function newCallId(): string {
  return randomBytes(5).toString("hex").slice(1);
}

/** Shows whole characters only, and nothing that may yet turn out to be a stop string, a tag or a call. */
export class ChoiceWriter {
  readonly tokens: number[] = [];
  /** Set once the sample has ended. */
  choice?: Choice;
  private readonly logprobs: Logprobs = [];
  private text = "";
  /** Tokens up to `decoded` are in the text. Those from `before` on are decoded again, since they decide what spaces follow. */
  private window = { before: 0, decoded: 0 };
  /** The text's length before each token. */
  private readonly offsets: number[] = [];
  private sent = { thought: 0, content: 0, logprobs: 0 };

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
    const rawBytes = piece.includes(PART_OF_A_CHARACTER) ? tokenizer.bytesOf(token) : undefined;
    return { token: piece, logprob, bytes: rawBytes ?? [...Buffer.from(piece)] };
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

  /** A token that both ends the thinking and begins the answer counts as the answer's. */
  private thoughtTokens({ answerStart }: ReplyParts): number {
    if (answerStart === undefined) return this.tokens.length;
    const { offsets, text } = this;
    const first = offsets.findIndex(
      (start, place) => start >= answerStart || (offsets[place + 1] ?? text.length) > answerStart,
    );
    return first < 0 ? offsets.length : first;
  }

  private end(finish: Choice["finish"]): void {
    const { text: output, tokens } = this;
    const isEnded = this.options.tokenizer.stopTokens.includes(tokens.at(-1) ?? -1);
    const parts = readReply(output, this.options.replyFormat, isEnded ? "ended" : "cut");
    const thoughtTokens = this.thoughtTokens(parts);
    this.choice = {
      thought: parts.thought,
      content: parts.content,
      calls: parts.calls.map((call) => ({ id: newCallId(), type: "function", function: call })),
      finish: parts.calls.length > 0 ? "tool_calls" : finish,
      logprobs: this.logprobs.slice(thoughtTokens),
      thoughtTokens,
      output,
      tokens,
    };
  }

  private async add(
    token: number,
    scores: OutputDelta["logprobs"][number] | undefined,
    isLast: boolean,
  ): Promise<void> {
    const { tokenizer, stops } = this.options;
    const endsTurn = tokenizer.stopTokens.includes(token);
    const offset = this.text.length;
    this.tokens.push(token);
    this.offsets.push(offset);
    if (scores && !endsTurn) {
      const top = await Promise.all(scores.top.map((candidate) => this.tokenLogprob(...candidate)));
      this.logprobs.push({ ...(await this.tokenLogprob(token, scores.logprob)), top_logprobs: top });
    }
    await this.decode(this.tokens.length - Number(endsTurn), isLast);
    const stopsAt = stops.map((stop) => this.text.indexOf(stop, offset - stop.length)).filter((place) => place >= 0);
    if (stopsAt.length > 0) this.text = this.text.slice(0, Math.min(...stopsAt));
    if (stopsAt.length > 0 || isLast) this.end(stopsAt.length > 0 || endsTurn ? "stop" : "length");
  }

  private settled(): Pick<Choice, "thought" | "content" | "logprobs"> {
    if (this.choice) return this.choice;
    const { stops, replyFormat } = this.options;
    const parts = readReply(withoutPartOf(stops, this.text), replyFormat, "going");
    return { ...parts, logprobs: this.logprobs.slice(this.thoughtTokens(parts)) };
  }

  /** Returns what can now be shown. */
  async take({ tokens, logprobs, hasEnded }: OutputDelta): Promise<Delta> {
    for (const [place, token] of tokens.entries())
      if (!this.choice) await this.add(token, logprobs[place], hasEnded && place === tokens.length - 1);
    const { sample, sent } = this;
    const { thought, content, logprobs: scores } = this.settled();
    this.sent = { thought: thought.length, content: content.length, logprobs: scores.length };
    return {
      sample,
      thought: thought.slice(sent.thought),
      text: content.slice(sent.content),
      logprobs: scores.slice(sent.logprobs),
    };
  }
}
