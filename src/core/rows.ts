// The lines of prepared JSONL, and the rows of tokens that they become.

import { range } from "es-toolkit";
import type { FastWeightStart } from "../engines/contract.js";
import type { FilingFacts } from "../gain/filing-columns.js";
import { InputError } from "../support/errors.js";
import { at } from "../support/lists.js";
import type { ChatTemplate } from "./chat/chat-template.js";
import { type ChatOptions, isTrained, type Message } from "./chat/messages.js";
import type { ChatTokenizer, Span } from "./chat/tokenizer.js";
import type { EnvironmentCase } from "./episodes/environment.js";
import { leadOf, type Memory, recalledBefore, withMemory } from "./memory.js";

export const DEFAULT_MAX_TOKENS = 16_384;
export const DEFAULT_NEW_TOKENS = 16;

export interface ChatLine extends Partial<FilingFacts>, ChatOptions {
  id: string;
  /** The right answer. */
  label: string;
  /** The last message gives the right answer. */
  messages: Message[];
  /** The last message was cut off, so no end of turn is taught after it. */
  isCutOff?: boolean;
  /** Where each item of a filing is asked about on its own: the filing's id, and the item. */
  filing?: string;
  item?: string;
  /** An environment's case. It has no messages until it is played, and no right answer. */
  case?: EnvironmentCase;
  /** For a question on a document: other spellings of the answer, and the document's id. */
  aliases?: string[];
  document?: string;
  /** The other fields of a stage's row, for a scorer of your own. */
  extra?: Record<string, unknown>;
}

/** Where a piece of text comes from. */
export interface Provenance {
  /** The document's id. */
  document: string;
  title: string;
  /** YYYY-MM-DD. */
  date: string;
}

export interface TextLine extends Partial<FilingFacts>, Partial<Provenance> {
  id?: string;
  content_split: string;
  /** The characters that earlier filings have, counted in the text as `asPlainText` gives it. */
  copied?: Span[];
}

type Line = ChatLine | TextLine;

/** What a prompt depends on besides its case. */
export interface PromptContext {
  tokenizer: ChatTokenizer;
  memory: Memory;
}

export interface TokenRow extends FastWeightStart {
  /** Names the row in messages. */
  name: string;
  tokens: Int32Array;
  /** Tokens from this index on carry loss. */
  firstTarget: number;
  /** Spans that carry no loss: others' turns between the assistant's. */
  skipped?: [start: number, end: number][];
  /** How much its targets count beside other rows'. By default 1. */
  weight?: number;
}

/** The indexes of the tokens that carry loss. */
export function targetsOf({ tokens, firstTarget, skipped = [] }: TokenRow): number[] {
  const isSkipped = new Uint8Array(tokens.length);
  for (const [start, end] of skipped) isSkipped.fill(1, start, end);
  return range(firstTarget, tokens.length).filter((index) => !isSkipped[index]);
}

export function promptOf(line: ChatLine): Message[] {
  return line.messages.slice(0, -1);
}

export function withPrompt<Chat extends ChatLine>(line: Chat, prompt: Message[]): Chat {
  return { ...line, messages: [...prompt, ...line.messages.slice(-1)] };
}

export async function promptTokens(line: ChatLine, { tokenizer, memory }: PromptContext): Promise<Int32Array> {
  return Int32Array.from(await tokenizer.encodePrompt(withMemory(promptOf(line), memory), line));
}

export async function answerTokens(answer: string, tokenizer: ChatTokenizer): Promise<number[]> {
  return [...(await tokenizer.encodeAnswer(answer)), ...tokenizer.endOfTurn];
}

/** Up to this many turns, it costs little to render the chat again for each. */
const FEW_TURNS = 16;

interface Passage {
  text: string;
  /** The parts that carry loss. */
  turns: Span[];
}

/**
 * Renders a long chat in linear time. Each turn is rendered after the chat's opening alone, and the pieces count only if
 * together they are the whole render.
 */
function renderedTurnByTurn(messages: Message[], options: ChatOptions, template: ChatTemplate): Passage | undefined {
  const [first = 0, ...later] = [...messages.keys()].filter((place) => at(messages, place).role === "assistant");
  const head = messages.slice(0, first + 1);
  const start = template.turn(head, options);
  const opening = start.prompt + start.text;
  const passage: Passage = { text: opening, turns: [] };
  if (isTrained(at(messages, first))) passage.turns.push([start.prompt.length, opening.length]);
  for (const [index, place] of later.entries()) {
    const since = messages.slice((later[index - 1] ?? first) + 1, place + 1);
    const { prompt, text } = template.turn([...head, ...since], options);
    if (!prompt.startsWith(opening)) return undefined;
    passage.text += prompt.slice(opening.length) + text;
    if (isTrained(at(messages, place))) passage.turns.push([passage.text.length - text.length, passage.text.length]);
  }
  const whole = template.turn(messages, options);
  return passage.text === whole.prompt + whole.text ? passage : undefined;
}

/** Turns share a passage unless the template rewrites earlier ones, as Qwen3's does. */
function passagesOf(messages: Message[], options: ChatOptions, template: ChatTemplate): Passage[] {
  const places = [...messages.keys()].filter((place) => isTrained(at(messages, place)));
  try {
    const whole = places.length > FEW_TURNS && renderedTurnByTurn(messages, options, template);
    if (whole) return [whole];
  } catch (error) {
    // A template may refuse a piece, such as a tool's result without its call, and yet take the whole.
    if (!(error instanceof InputError)) throw error;
  }
  const passages: Passage[] = [];
  for (const place of places) {
    const { prompt, text } = template.turn(messages.slice(0, place + 1), options);
    const last = passages.at(-1);
    const passage = last && prompt.startsWith(last.text) ? last : { text: "", turns: [] };
    if (passage !== last) passages.push(passage);
    passage.text = prompt + text;
    passage.turns.push([prompt.length, passage.text.length]);
  }
  return passages;
}

/** The tokens of the template's whole render. Whatever its prompt adds before an answer carries no loss. */
export async function chatRows(line: ChatLine, tokenizer: ChatTokenizer, memory: Memory = {}): Promise<TokenRow[]> {
  const examples = memory.examples?.map((example) => ({
    ...example,
    messages: example.messages.map((turn) => ({ ...turn, weight: 0 })),
  }));
  const rows: TokenRow[] = [];
  for (const passage of passagesOf(withMemory(line.messages, { ...memory, examples }), line, tokenizer.template)) {
    const { tokens, spans } = await tokenizer.encodeSpans(passage.text, passage.turns);
    const skipped = spans.slice(1).map(([start], place): Span => [at(spans, place)[1], start]);
    // Nothing predicts the first token.
    const firstTarget = Math.max(1, at(spans, 0)[0]);
    rows.push({ name: line.id, tokens: Int32Array.from(tokens), firstTarget, ...(skipped.length > 0 && { skipped }) });
  }
  const last = rows.at(-1);
  if (last && line.isCutOff) last.tokens = last.tokens.slice(0, last.tokens.length - tokenizer.endOfTurn.length);
  return rows;
}

/** One end token, then consecutive rows, each after any BOS. A last row of one token has nothing to predict, and is left out. */
export async function documentRows(text: string, maxTokens: number, tokenizer: ChatTokenizer): Promise<Int32Array[]> {
  const end = tokenizer.embeddable([tokenizer.endToken]);
  const tokens = Int32Array.from((await tokenizer.encode(tokenizer.asPlainText(text))).concat(end));
  const start = tokenizer.textStart;
  const room = maxTokens - start.length;
  return range(Math.ceil((tokens.length - Number(start.length === 0)) / room)).map((row) => {
    const piece = tokens.subarray(row * room, (row + 1) * room);
    return start.length > 0 ? Int32Array.from([...start, ...piece]) : piece;
  });
}

/** The first tokens of a text. The end token is no part of it, unless there would be nothing else to predict. */
export async function openingRow(text: string, maxTokens: number, tokenizer: ChatTokenizer): Promise<Int32Array> {
  const first = at(await documentRows(text, maxTokens, tokenizer), 0);
  return first.length > 2 && first.at(-1) === tokenizer.endToken ? first.subarray(0, -1) : first;
}

/** Only a case's first row gets the earlier documents, since the memory keeps only their openings. */
export async function withEarlier(
  line: Line,
  rows: TokenRow[],
  { tokenizer, memory }: PromptContext,
): Promise<TokenRow[]> {
  const { earlier, ...lead } = await leadOf(line, memory, tokenizer);
  const recalled = "messages" in line ? [] : await recalledBefore(line, memory, tokenizer);
  return rows.map((row, place) => {
    if (place > 0) return { ...row, ...lead };
    const led = { ...row, ...lead, ...(earlier && { earlier }) };
    if (recalled.length === 0) return led;
    const start = tokenizer.textStart;
    return {
      ...led,
      tokens: Int32Array.from([...start, ...recalled, ...row.tokens.subarray(start.length)]),
      firstTarget: row.firstTarget + recalled.length,
    };
  });
}

/** Only a chat has a place for a playbook, notes, an instruction or examples. */
export async function rowsOf(line: Line, { tokenizer, memory }: PromptContext, maxTokens: number): Promise<TokenRow[]> {
  if ("messages" in line) return chatRows(line, tokenizer, memory);
  const rows = await documentRows(line.content_split, maxTokens, tokenizer);
  return rows.map((tokens, part) => ({ name: `${line.id} part ${part + 1}`, tokens, firstTarget: 1 }));
}

/** The id of the case that a line is part of, which is the line's id unless a filing's items are asked about separately. */
export function wholeOf(line: { id: string; filing?: string }): string {
  return line.filing ?? line.id;
}
