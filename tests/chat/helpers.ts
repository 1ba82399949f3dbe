import { join } from "node:path";
import { chatRows, targetsOf } from "../../src/core/rows.js";
import { packageFolder } from "../../src/support/places.js";
import { chatLine } from "../../src/tasks/stages/lines.js";
import { rowOf } from "../../src/tasks/stages/read.js";
import { oracle } from "../helpers/oracle.js";

export const input = (...path) => join(packageFolder, "tests", "inputs", ...path);

export const user = (content, more = {}) => ({ role: "user", content, ...more });
export const assistant = (content, more = {}) => ({ role: "assistant", content, ...more });
export const system = (content) => ({ role: "system", content });
export const result = (content) => ({ role: "tool", content });
export const call = (name, given) => ({ type: "function", function: { name, arguments: given } });

/** What stock transformers answers. */
export const stock = (request) => oracle("stock", request);

/** The rows that a line of prepared JSONL is trained as, and the text of all their targets. */
export async function trainedOn(line, tokenizer, memory = {}) {
  const rows = await chatRows(line, tokenizer, memory);
  const targets = await tokenizer.decode(rows.flatMap((row) => targetsOf(row).map((index) => row.tokens[index])));
  return { line, rows, targets, texts: await Promise.all(rows.map(({ tokens }) => tokenizer.decode([...tokens]))) };
}

/** The same for a row as a user writes it. Undefined if it is too long. */
export async function trained(row, tokenizer, maxTokens = 1e6) {
  const scoring = { scorer: "exact", labels: null };
  const line = await chatLine(rowOf(row, "rows.jsonl", "line 1"), "row", scoring, { tokenizer, maxTokens });
  return line && trainedOn(JSON.parse(JSON.stringify(line.value)), tokenizer);
}

/** As Llama 2's file is, with a space put before every piece of text between special tokens. */
export function sentencePiece({ model, ...file }) {
  const bytes = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
  const pieces = [...file.added_tokens.map(({ content }) => content), ...bytes, "▁", "u", "p", "up", "▁up"];
  const vocab = Object.fromEntries(pieces.map((piece, id) => [piece, id]));
  const normalizers = [
    { type: "Prepend", prepend: "▁" },
    { type: "Replace", pattern: { String: " " }, content: "▁" },
  ];
  return {
    ...{ ...file, normalizer: { type: "Sequence", normalizers }, pre_tokenizer: null, decoder: null },
    model: { ...model, vocab, merges: ["u p", "▁ up"], byte_fallback: true },
  };
}
