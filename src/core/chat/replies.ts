// Splits what a model wrote into its thinking, its answer and its tool calls, for a server and an episode alike.

import { attempt, escapeRegExp, range } from "es-toolkit";
import type { CallSyntax, WrittenCall } from "./call-syntaxes.js";
import { Cursor } from "./literals.js";
import { THINK, type Tool } from "./messages.js";

export interface ThinkTags {
  open: string;
  close: string;
  /** Headers that the model puts around its answer, which are no part of it. */
  headers?: string[];
}

const HARMONY_NEXT = "<|end|><|start|>assistant";
/** Magistral's, Gemma 4's and gpt-oss's. */
const OTHER_THINK_TAGS: ThinkTags[] = [
  { open: "[THINK]", close: "[/THINK]" },
  { open: "<|channel>thought", close: "<channel|>" },
  {
    open: "<|channel|>analysis<|message|>",
    close: HARMONY_NEXT,
    headers: ["<|channel|>final<|message|>", "<|channel|>commentary<|message|>", HARMONY_NEXT],
  },
];

/** Think tags count with every template, since a stage can teach them to any model. */
export function thinkTagsOf(template: string): ThinkTags[] {
  return [THINK, ...OTHER_THINK_TAGS.filter(({ open }) => template.includes(open))];
}

/** How the reply to one prompt is read. */
export interface ReplyFormat {
  thinkTags: ThinkTags[];
  /** The think block that the prompt ends in. */
  opened?: ThinkTags | undefined;
  /** The template's own answers can follow that block's opening with no closing, so a stage teaches the same. */
  mayStayOpen?: boolean;
  /** Undefined where no call may be made. */
  calls?: { syntax: CallSyntax; tools: Tool[]; most: number } | undefined;
  /** Under a schema, a call is the whole reply. Anywhere else, the same text is data. */
  isCallAlone?: boolean;
}

/** Whether more of a reply is to come, a limit has cut it, or the model has ended it. */
export type Progress = "going" | "cut" | "ended";

export interface ReplyParts {
  thought: string;
  content: string;
  calls: WrittenCall[];
  /** Where the thinking ends and the answer begins. Undefined until that is known. */
  answerStart: number | undefined;
}

/** Drops the end of a text that could be the start of one of `marks`. */
export function withoutPartOf(marks: string[], text: string): string {
  const overlapOf = (mark: string): number =>
    range(Math.min(mark.length - 1, text.length), 0, -1).find((size) => text.endsWith(mark.slice(0, size))) ?? 0;
  return text.slice(0, text.length - Math.max(0, ...marks.map(overlapOf)));
}

/** The think blocks at the start of a reply. One that is cut off is thinking to its end. */
function splitThinking(text: string, format: ReplyFormat, progress: Progress): Omit<ReplyParts, "content" | "calls"> {
  const isWhole = progress !== "going";
  const thoughts: string[] = [];
  const split = (answerStart?: number) => ({ thought: thoughts.join("\n\n").trim(), answerStart });
  let { opened } = format;
  let rest = text;
  for (;;) {
    const next = rest.trimStart();
    const tags = format.thinkTags.find(({ open }) => next.startsWith(open));
    if (!isWhole && !tags && format.thinkTags.some(({ open }) => open.startsWith(next))) return split();
    opened = tags ?? opened;
    if (!opened) return split(thoughts.length > 0 ? text.length - next.length : 0);
    const inside = next.slice(tags?.open.length);
    const end = inside.indexOf(opened.close);
    thoughts.push((end >= 0 ? inside.slice(0, end) : isWhole ? inside : withoutPartOf([opened.close], inside)).trim());
    // An answer that never closed the block has been streamed as thinking, so it counts as both.
    if (end < 0) return split(format.mayStayOpen && !tags && progress === "ended" ? 0 : undefined);
    rest = inside.slice(end + opened.close.length);
    opened = undefined;
  }
}

/** Finds the next match of `source` that is outside think blocks, for a model that thinks again in mid-answer. */
function finder(source: string, thinkTags: ThinkTags[]): (text: string, from: number) => RegExpExecArray | undefined {
  const blocks = thinkTags.map(({ open, close }) => `${escapeRegExp(open)}.*?(?:${escapeRegExp(close)}|$)`);
  const pattern = new RegExp(`${source}|(?<thinking>${blocks.join("|") || "(?!)"})`, "gs");
  return (text, from) => {
    pattern.lastIndex = from;
    let match = pattern.exec(text);
    while (match?.groups?.thinking) match = pattern.exec(text);
    return match ?? undefined;
  };
}

/** Only whole calls of tools that were offered. */
function callsIn(text: string, { syntax, tools, most }: NonNullable<ReplyFormat["calls"]>, thinkTags: ThinkTags[]) {
  const nextHead = finder(syntax.head.source, thinkTags);
  const calls: WrittenCall[] = [];
  for (let head = nextHead(text, 0); head; ) {
    const cursor = new Cursor(text, head.index + head[0].length);
    const name = head[1] ?? "";
    const [, read] = attempt(() => syntax.read(cursor, name, tools));
    calls.push(...(read ?? []));
    head = nextHead(text, cursor.position);
  }
  return calls.filter(({ name }) => tools.some((tool) => tool.function.name === name)).slice(0, most);
}

/** Of a reply that is still going, it gives only what more text can't take back, and so no calls. */
export function readReply(text: string, format: ReplyFormat, progress: Progress): ReplyParts {
  const { thinkTags } = format;
  const thinking = splitThinking(text, format, progress);
  const answer = text.slice(thinking.answerStart ?? text.length);
  const headers = thinkTags.flatMap((tags) => tags.headers ?? []);
  const withoutHeaders = (part: string): string => headers.reduce((rest, header) => rest.replaceAll(header, ""), part);
  const marks = format.calls?.syntax.marks ?? [];
  const anyMark = `${format.isCallAlone ? "^\\s*" : ""}(?:${marks.map(escapeRegExp).join("|")})`;
  const start = format.calls && finder(anyMark, thinkTags)(answer, 0)?.index;
  const before = answer.slice(0, start);
  if (progress === "going") {
    const settled = withoutHeaders(withoutPartOf([...marks, ...headers], before));
    return { ...thinking, content: format.calls ? settled.trimEnd() : settled, calls: [] };
  }
  const calls = format.calls && start !== undefined ? callsIn(answer.slice(start), format.calls, thinkTags) : [];
  return { ...thinking, content: calls.length > 0 ? withoutHeaders(before).trimEnd() : withoutHeaders(answer), calls };
}
