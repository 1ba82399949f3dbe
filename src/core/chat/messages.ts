// A chat, in the form that chat templates take.

import { type Digits, stringifyExactly } from "../../support/exact-json.js";

export interface Tool {
  type: "function";
  function: { name: string; description?: string | undefined; parameters?: Record<string, unknown> | undefined };
}

export interface ToolCall {
  type: "function";
  id?: string | undefined;
  function: { name: string; arguments: unknown };
  /** The numbers among the arguments that a double would change, as they were written. */
  digits?: Digits | undefined;
}

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  /** What the assistant thought first, unless its content has that between think tags. */
  reasoning_content?: string | undefined;
  tool_calls?: ToolCall[] | undefined;
  tool_call_id?: string | undefined;
  name?: string | undefined;
  /** 0 on a turn of the assistant's that is only context, and carries no loss. */
  weight?: number | undefined;
}

/** JSON schemas of the functions that the assistant may call. */
export type Tools = object[] | undefined;

/** What a template is given besides the turns. */
export interface ChatOptions {
  tools?: Tools;
  chat_template_kwargs?: Record<string, unknown> | undefined;
}

export const THINK = { open: "<think>", close: "</think>" };

export function isTrained({ role, weight }: Message): boolean {
  return role === "assistant" && weight !== 0;
}

/** A call's arguments as JSON, with each number as it was written. */
export function argumentsJson({ function: called, digits }: ToolCall): string {
  return stringifyExactly(called.arguments, digits);
}

export function callJson(call: ToolCall): string {
  return `{"name":${JSON.stringify(call.function.name)},"arguments":${argumentsJson(call)}}`;
}

/** What the user last said. */
export function questionIn(messages: Message[]): string {
  return messages.findLast(({ role }) => role === "user")?.content ?? "";
}

/** Content may lack the opening tag, since some templates end the prompt with it. */
export function splitThought({ content, reasoning_content: reasoning }: Message): { thought: string; answer: string } {
  const end = content.lastIndexOf(THINK.close);
  if (end < 0) return { thought: reasoning?.trim() ?? "", answer: content };
  return {
    thought: (reasoning ?? content.slice(0, end).replace(THINK.open, "")).trim(),
    answer: content.slice(end + THINK.close.length).trimStart(),
  };
}

export function withoutThought(turn: Message): Message {
  return { ...turn, content: splitThought(turn).answer, reasoning_content: undefined };
}

export function thinkBlock(thought: string): string {
  return `${THINK.open}\n${thought}\n${THINK.close}\n\n`;
}

const THINKING = /<think>.*?(?:<\/think>|$)|<thinking>.*?(?:<\/thinking>|$)|\[THINK\].*?(?:\[\/THINK\]|$)/gis;
const TERMINATOR =
  /<\|(?:im_end|im_start|endoftext|eot_id|eom_id|end_of_text|end)\|>|<｜end▁of▁sentence｜>|<\/s>|<end_of_turn>/;

/** What stands outside thinking and before the turn's end. */
export function saidIn(output: string): string {
  const [turn = ""] = output.replace(THINKING, " ").split(TERMINATOR);
  // Where the prompt opened the think block, the output only closes it.
  return turn.replace(/^.*<\/think>/is, "").trim();
}

/** A tool with no parameters, for finding out how a template writes tools. */
export function probeTool(name: string, description = "f"): Tool {
  const parameters = { type: "object", properties: {}, required: [] };
  return { type: "function", function: { name, description, parameters } };
}
