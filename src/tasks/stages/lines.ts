// Turns a stage's rows into lines of JSONL.

import { range } from "es-toolkit";
import { isTrained, withoutThought } from "../../core/chat/messages.js";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import type { Line } from "../../core/manifest.js";
import { afterSystem, transcript } from "../../core/memory.js";
import { type ChatLine, chatRows, documentRows } from "../../core/rows.js";
import type { Scoring } from "../../core/scoring.js";
import { digest } from "../../support/files/hash.js";
import { at } from "../../support/lists.js";
import { fitted } from "./fitting.js";
import type { Chat } from "./layouts.js";
import type { StageRow } from "./read.js";
import { aliasesOf, labelFor } from "./scoring.js";

export interface Shape {
  tokenizer: ChatTokenizer;
  maxTokens: number;
}

export async function textLine(text: string, id: string | undefined, { tokenizer, maxTokens }: Shape): Promise<Line> {
  const rowLengths = (await documentRows(text, maxTokens, tokenizer)).map(({ length }) => length);
  const value = { id, content_split: text };
  return { value, content: digest(text), rows: rowLengths.length, rowLengths, shortened: false };
}

export function asText(row: StageRow): string {
  return "text" in row ? row.text : transcript(afterSystem(row.messages));
}

/** Splits a text into pieces of about one row, so that a long document gives many scores and so an interval. */
export async function heldOutText(text: string, id: string, shape: Shape): Promise<Line[]> {
  const { rows: count } = await textLine(text, id, shape);
  const words = text.split(/(?<=\S)(?=\s)/);
  const edge = (piece: number): number => Math.floor((piece * words.length) / count);
  const pieces = range(count)
    .map((piece) => words.slice(edge(piece), edge(piece + 1)).join(""))
    .filter(Boolean);
  const lines: Line[] = [];
  for (const [place, piece] of pieces.entries()) {
    const pieceId = pieces.length > 1 ? `${id}#${place + 1}` : id;
    lines.push({ ...(await textLine(piece, pieceId, shape)), content: digest([pieceId, piece]), rows: 1 });
  }
  return lines;
}

/** Undefined if the chat is longer than `maxTokens`. */
export async function chatLine(
  row: Extract<StageRow, Chat>,
  id: string,
  scoring: Scoring,
  { tokenizer, maxTokens }: Shape,
): Promise<(Line & { value: ChatLine; answerTokens: number }) | undefined> {
  const chat = fitted(row, tokenizer);
  const { messages, tools, chat_template_kwargs: settings } = chat;
  const last = at(messages, messages.length - 1);
  const extra = Object.keys(row.extra).length > 0 ? row.extra : undefined;
  const label = labelFor(scoring, tokenizer.turnText(withoutThought(last), chat), row);
  const aliases = scoring.scorer === "contains" ? aliasesOf(row) : undefined;
  const value = { id, label, ...chat, ...(aliases && { aliases }), extra };
  // The last turn's length is checked first, since a template that rewrites earlier turns makes a row of each.
  if (messages.filter(isTrained).length > 1) {
    const { prompt, text } = tokenizer.template.turn(messages, chat);
    if ((await tokenizer.encodeOnce(prompt + text)).length > maxTokens) return undefined;
  }
  const rowLengths = (await chatRows(value, tokenizer)).map(({ tokens }) => tokens.length);
  if (rowLengths.some((length) => length > maxTokens)) return undefined;
  // These are hashed only where they are used, so that other rows keep the hashes that stored runs have.
  const toolTemplate = tokenizer.template.toolSource(chat);
  const rendering = settings || toolTemplate ? [{ settings, toolTemplate }] : [];
  return {
    value,
    content: digest([id, messages, tools, scoring.module ? extra : aliases, ...rendering]),
    rows: 1,
    rowLengths,
    shortened: false,
    answerTokens: (await tokenizer.encode(tokenizer.turnText(last, chat))).length,
  };
}
