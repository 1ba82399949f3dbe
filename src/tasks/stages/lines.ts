// Turns a stage's rows into lines of JSONL.

import { range } from "es-toolkit";
import type { Line } from "../../core/manifest.js";
import { afterSystem, systemOf, transcript } from "../../core/memory.js";
import { type ChatLine, chatRows, documentRows } from "../../core/rows.js";
import type { Scoring } from "../../core/scoring.js";
import type { ChatTokenizer, Message, Tools } from "../../core/tokenizer.js";
import { BadFileError, InputError } from "../../support/errors.js";
import { digest } from "../../support/hash.js";
import { at } from "../../support/lists.js";
import type { StageRow } from "./read.js";
import { labelFor } from "./scoring.js";

export interface Shape {
  tokenizer: ChatTokenizer;
  maxTokens: number;
}

/** For a template that knows no tools: they and their calls become text, in the form that Hermes and Qwen use. */
function withToolsAsText(messages: Message[], tools: Tools): Message[] {
  const listed = tools && `<tools>\n${tools.map((tool) => JSON.stringify(tool)).join("\n")}\n</tools>`;
  const system = [systemOf(messages), listed].filter(Boolean).join("\n\n");
  const turns = afterSystem(messages).map(({ role, content, tool_calls: calls = [] }): Message => {
    if (role === "tool") return { role: "user", content: `<tool_response>\n${content}\n</tool_response>` };
    const written = calls.map((call) => `<tool_call>\n${JSON.stringify(call.function)}\n</tool_call>`);
    return { role, content: [content, ...written].filter(Boolean).join("\n") };
  });
  return system ? [{ role: "system", content: system }, ...turns] : turns;
}

export async function textLine(text: string, id: string | undefined, { tokenizer, maxTokens }: Shape): Promise<Line> {
  const rowLengths = (await documentRows(text, maxTokens, tokenizer)).map(({ length }) => length);
  return {
    value: { id, content_split: text },
    content: digest(text),
    rows: rowLengths.length,
    rowLengths,
    shortened: false,
  };
}

export function asText(row: StageRow): string {
  return "text" in row ? row.text : transcript(afterSystem(row.messages));
}

/** Pieces of about one row, so that a long document gives many scores and so an interval. */
export async function heldOutText(text: string, id: string, shape: Shape): Promise<Line[]> {
  const { rows: count } = await textLine(text, id, shape);
  const words = text.split(/(?<=\S)(?=\s)/);
  const edge = (piece: number): number => Math.floor((piece * words.length) / count);
  const pieces = range(count)
    .map((piece) => words.slice(edge(piece), edge(piece + 1)).join(""))
    .filter(Boolean);
  const lines: Line[] = [];
  for (const [place, piece] of pieces.entries()) {
    const own = pieces.length > 1 ? `${id}#${place + 1}` : id;
    lines.push({ ...(await textLine(piece, own, shape)), content: digest([own, piece]), rows: 1 });
  }
  return lines;
}

export async function chatLine(
  row: Extract<StageRow, { messages: Message[] }>,
  id: string,
  scoring: Scoring,
  { tokenizer }: Shape,
): Promise<Line & { value: ChatLine; answerTokens: number }> {
  try {
    const plain = row.messages.map((turn) => ({ ...turn, content: tokenizer.asPlainText(turn.content) }));
    const usesTools = row.tools || plain.some((turn) => turn.tool_calls || turn.role === "tool");
    const [messages, tools] =
      usesTools && !tokenizer.knowsTools ? [withToolsAsText(plain, row.tools)] : [plain, row.tools];
    const answer = tokenizer.turnText(at(messages, messages.length - 1));
    const extra = Object.keys(row.extra).length > 0 ? row.extra : undefined;
    const value = { id, label: labelFor(scoring, answer, row), messages, tools, extra };
    const rowLengths = (await chatRows(value, tokenizer)).map(({ tokens }) => tokens.length);
    const answerTokens = (await tokenizer.encode(answer)).length;
    return {
      value,
      content: digest([id, messages, tools, scoring.module && extra]),
      rows: 1,
      rowLengths,
      shortened: false,
      answerTokens,
    };
  } catch (error) {
    if (error instanceof BadFileError || !(error instanceof InputError)) throw error;
    throw new BadFileError(row.file, row.place, error.message.replace(/\.$/, ""));
  }
}
