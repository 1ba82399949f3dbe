// The part of a state that isn't weights, and how it enters a prompt.
import { ascending, group } from "d3-array";
import { pickBy } from "es-toolkit";
import type { FastWeightStart } from "../engines/contract.js";
import { dateOf, type FilingFacts, subjectOf } from "../gain/filing-columns.js";
import { callJson, type Message, thinkBlock } from "./chat/messages.js";
import type { ChatTokenizer } from "./chat/tokenizer.js";

export interface Bullet {
  /** Such as `str-00012`. */
  id: string;
  section: string;
  helpful: number;
  harmful: number;
  content: string;
}

export interface KeptDocument {
  id: string;
  subject: string;
  date: string;
  text: string;
}

export interface Memory {
  /** `ace`: before the system message. */
  playbook?: Bullet[];
  /** A user's method: after the playbook. */
  notes?: string;
  /** `gepa`: in place of a system message that equals `replaces`, and before any other. */
  instruction?: { text: string; replaces: string };
  /** `icl`: as earlier turns, oldest first. `tokens` is what each adds to a prompt. */
  examples?: { id: string; messages: Message[]; tokens: number }[];
  /** `icl` on plain text: each goes before later texts on its subject. */
  documents?: KeptDocument[];
  /** `ttt`: earlier documents that are read into the fast weights, and not into the prompt. */
  readings?: KeptDocument[];
  /** `ttt`: the last day of the documents whose fast weights the checkpoint carries. Rows up to it go without them. */
  readUntil?: string;
  /**
   * `retrieval`: the periods whose prepared statements are searched for each question. It only names them, since a
   * memory is copied at every step and stored with every phase. Evaluation and the server search; training never does.
   */
  retrieval?: { periods: string[]; topK: number; memoryTokens: number };
}

/** Without its empty parts, so that a memory which holds nothing is the stateless model's. */
export function tidied(memory: Memory): Memory {
  return pickBy(memory, (part) => (Array.isArray(part) ? part.length > 0 : Boolean(part)));
}

export function isEmpty(memory: Memory): boolean {
  return Object.keys(tidied(memory)).length === 0;
}

export function playbookText(bullets: Bullet[]): string {
  const line = ({ id, helpful, harmful, content }: Bullet): string =>
    `[${id}] helpful=${helpful} harmful=${harmful} :: ${content}`;
  return [...group(bullets, ({ section }) => section)]
    .map(([section, sectionBullets]) => [`## ${section}`, ...sectionBullets.map(line)].join("\n"))
    .join("\n\n");
}

export function systemOf([first]: Message[]): string {
  return first?.role === "system" ? first.content : "";
}

export function afterSystem(messages: Message[]): Message[] {
  return messages.slice(Number(messages[0]?.role === "system"));
}

export function withMemory(messages: Message[], memory: Memory): Message[] {
  const { playbook = [], notes, instruction, examples = [] } = memory;
  if (isEmpty({ playbook, notes, instruction, examples })) return messages;
  const system = systemOf(messages);
  const parts = [playbookText(playbook), notes, instruction?.text, system === instruction?.replaces ? "" : system];
  const content = parts.filter(Boolean).join("\n\n");
  return [
    ...(content ? [{ role: "system" as const, content }] : []),
    ...examples.flatMap((example) => example.messages),
    ...afterSystem(messages),
  ];
}

/** How many tokens the memory adds to a prompt, give or take a token or two at the boundary. */
export async function tokensAdded(memory: Memory, tokenizer: ChatTokenizer): Promise<number> {
  const chat: Message[] = [
    { role: "system", content: memory.instruction?.replaces || "." },
    { role: "user", content: "?" },
  ];
  if (isEmpty(memory)) return 0;
  return (await tokenizer.encodePrompt(withMemory(chat, memory))).length - (await tokenizer.encodePrompt(chat)).length;
}

export function transcript(messages: Message[]): string {
  const line = ({ role, content, reasoning_content: thought, tool_calls: calls = [] }: Message): string =>
    [`${role}:`, (thought ? thinkBlock(thought) : "") + content, ...calls.map(callJson)].filter(Boolean).join(" ");
  return messages.map(line).join("\n");
}

/** The content of memory.txt. */
export function memoryText({ playbook, notes, instruction, examples, ...read }: Memory): string {
  const listed = (documents?: KeptDocument[]): string | undefined =>
    documents?.map(({ id, subject, date, text }) => `## ${id}: ${subject}, ${date}\n${text}`).join("\n\n");
  const parts = {
    Playbook: playbook && playbookText(playbook),
    Notes: notes,
    Instruction: instruction?.text,
    Examples: examples?.map(({ id, messages }) => `## ${id}\n${transcript(messages)}`).join("\n\n"),
    "Documents for the prompt": listed(read.documents),
    "Documents for the fast weights": listed(read.readings),
    Retrieval: read.retrieval && `From the statements of ${read.retrieval.periods.join(", ")}.`,
    "Carried fast weights": read.readUntil && `From documents up to ${read.readUntil}.`,
  };
  return Object.entries(parts)
    .flatMap(([title, text]) => (text ? `# ${title}\n\n${text}\n` : []))
    .join("\n");
}

type Facts = Partial<FilingFacts>;
type Placed = Pick<KeptDocument, "subject" | "date">;

export function placeOf(row: Facts): Placed | undefined {
  const subject = subjectOf(row);
  const date = dateOf(row);
  return subject && date ? { subject, date } : undefined;
}

/** The documents on the row's subject, oldest first. One of the same day might have come later, so it doesn't count. */
export function earlierThan<Document extends Placed>(row: Facts, documents: Document[] = []): Document[] {
  const place = placeOf(row);
  return documents
    .filter(({ subject, date }) => subject === place?.subject && date < place.date)
    .sort((a, b) => ascending(a.date, b.date));
}

/** The latest `each` on every subject. */
export function latestOf(documents: KeptDocument[], each: number): KeptDocument[] {
  const distinct = [...new Map(documents.map((document) => [document.id, document])).values()];
  const inOrder = distinct.sort((a, b) => ascending(a.date, b.date) || ascending(a.id, b.id));
  return [...group(inOrder, ({ subject }) => subject).values()].flatMap((onSubject) => onSubject.slice(-each));
}

/** What the row's fast weights start from. */
export async function leadOf(row: Facts, memory: Memory, tokenizer: ChatTokenizer): Promise<FastWeightStart> {
  const { readings, readUntil } = memory;
  const earlier = await Promise.all(
    earlierThan(row, readings).map(async ({ text }) => Int32Array.from(await tokenizer.encode(text))),
  );
  const date = dateOf(row);
  return { ...(earlier.length > 0 && { earlier }), ...(readUntil && date && date <= readUntil && { fresh: true }) };
}

/** The tokens of the earlier documents that go before a text. */
export async function recalledBefore(row: Facts, { documents }: Memory, tokenizer: ChatTokenizer): Promise<number[]> {
  const texts = earlierThan(row, documents).map(({ text }) => `${text}\n\n`);
  return texts.length > 0 ? tokenizer.encode(texts.join("")) : [];
}

export function hasEarlierDocuments({ documents, readings, readUntil }: Memory): boolean {
  return Boolean(documents ?? readings ?? readUntil);
}
