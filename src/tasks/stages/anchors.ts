// A user's anchors: prompts on which a KL penalty keeps the model as it was.

import { type Message, questionIn } from "../../core/chat/messages.js";
import { anchorSetOf, type Line } from "../../core/manifest.js";
import { promptTokens } from "../../core/rows.js";
import { BadFileError, InputError } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { readText } from "../../support/files/text-files.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import type { TaskRequest } from "../kind.js";
import { normalised } from "../scoring/matching.js";
import { expandSources, type OnUnread, unreadWarnings } from "../sources.js";
import { isFields } from "./fields.js";
import { fitted } from "./fitting.js";
import type { Shape } from "./lines.js";
import { rowOf, type StageRow, valuesIn } from "./read.js";
import type { Stage } from "./stage.js";

/** The questions that no anchor may be, as `questionKey` gives them, each with its period or stage. */
export type Asked = Map<string, string>;

/** Equal for two chats that last ask the same, whatever their system messages. */
export function questionKey(messages: Message[]): string {
  return normalised(questionIn(messages));
}

/** A stage's layouts all end in an answer, which an anchor needn't have. An anchor's answer is dropped later. */
function withAnswer(value: unknown): unknown {
  if (typeof value === "string") return { prompt: value, completion: "-" };
  if (!isFields(value)) return value;
  const { messages, prompt, instruction } = value;
  if (Array.isArray(messages) && Object(messages.at(-1)).role !== "assistant")
    return { ...value, messages: [...messages, { role: "assistant", content: "-" }] };
  if (prompt != null) return { ...value, completion: value.completion || "-" };
  return instruction == null ? value : { ...value, output: value.output || "-" };
}

async function* rowsIn(sources: string | string[], job: Job, onUnread?: OnUnread): AsyncGenerator<StageRow> {
  for (const { path } of await expandSources(sources, ["jsonl", "ndjson", "json", "txt"], job, onUnread)) {
    if (!/\.txt(\.gz)?$/i.test(path)) {
      for await (const [value, place] of valuesIn(path)) yield rowOf(withAnswer(value), path, place);
      continue;
    }
    for (const [index, line] of (await readText(path)).split(/\r\n?|\n/).entries())
      if (line.trim()) yield rowOf(withAnswer(line.trim()), path, `line ${index + 1}`);
  }
}

export async function readAnchors(
  sources: string | string[],
  asked: Asked,
  shape: Shape,
  job: Job,
  onUnread?: OnUnread,
): Promise<Line[]> {
  const lines: Line[] = [];
  for await (const row of rowsIn(sources, job, onUnread)) {
    throwIfStopped(job);
    const fault = (what: string): BadFileError => new BadFileError(row.file, row.place, what);
    if ("text" in row) throw fault("it is plain text, and an anchor is a prompt. Give it as prompt or messages");
    if (!row.messages.slice(0, -1).some(({ content }) => content.trim())) throw fault("its prompt is empty");
    const owner = asked.get(questionKey(row.messages));
    if (owner) throw fault(`it is also a question of ${owner}, whose result would then mean nothing. Remove it`);
    const chat = fitted(row, shape.tokenizer);
    const messages = chat.messages.with(-1, { role: "assistant", content: "" });
    const value = { id: String(lines.length + 1), label: "", ...chat, messages };
    const { length } = await promptTokens(value, { tokenizer: shape.tokenizer, memory: {} });
    if (length > shape.maxTokens)
      throw fault(`it has ${length} tokens, but data.maxTokens is ${shape.maxTokens}. Shorten it`);
    lines.push({ value, content: digest(value), rows: 1, rowLengths: [length], shortened: false });
  }
  if (lines.length === 0) throw new InputError(`${sources} has no prompts.`);
  return lines;
}

/** Returns the sets of anchors by the name that each is prepared under. No anchor may be a held-out, validation or probe question. */
export async function checkAnchors(
  { anchors, problems }: TaskRequest,
  stages: Stage[],
  shape: Shape,
  job: Job,
  alsoAsked?: Asked,
): Promise<{ sets: Record<string, Line[]>; warnings: string[] }> {
  const unread: string[] = [];
  const asked: Asked = new Map(alsoAsked);
  for (const { name, eval: heldOut, validation } of anchors.length > 0 ? stages : []) {
    for (const { row } of [...heldOut, ...validation])
      if ("messages" in row) asked.set(questionKey(row.messages), name);
  }
  const sets: Record<string, Line[]> = {};
  for (const { sources, path } of anchors) {
    sets[anchorSetOf(sources)] ??=
      (await problems.catching(path, () => readAnchors(sources, asked, shape, job, (file) => unread.push(file)))) ?? [];
  }
  return {
    sets,
    warnings: unreadWarnings("anchors", unread, "Anchors are JSON, or a .txt file with a prompt a line."),
  };
}
