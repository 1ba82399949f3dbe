import { join } from "node:path";
import { execa } from "execa";
import { chatRows, targetsOf } from "../../src/core/rows.js";
import { packageFolder } from "../../src/support/places.js";
import { chatLine } from "../../src/tasks/stages/lines.js";
import { rowOf } from "../../src/tasks/stages/read.js";

export const input = (...path) => join(packageFolder, "tests", "inputs", ...path);

export const user = (content, more = {}) => ({ role: "user", content, ...more });
export const assistant = (content, more = {}) => ({ role: "assistant", content, ...more });
export const system = (content) => ({ role: "system", content });
export const result = (content) => ({ role: "tool", content });
export const call = (name, given) => ({ type: "function", function: { name, arguments: given } });

/** What stock transformers answers. */
export async function stock(request) {
  const [python, script] = [".venv/bin/python", "tests/oracles/stock.py"].map((path) => join(packageFolder, path));
  const env = { HF_HUB_OFFLINE: "1", PYTHONDONTWRITEBYTECODE: "" };
  return JSON.parse((await execa(python, [script], { input: JSON.stringify(request), env })).stdout);
}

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
