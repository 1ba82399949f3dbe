// A conversation with tools or a schema, made fit for any model's template.

import { afterSystem, type Memory, systemOf, withMemory } from "../memory.js";
import type { ChatOptions, Message, Tool } from "./messages.js";
import type { ChatTokenizer } from "./tokenizer.js";
import { asPlainTurn, CALL_OBJECT, type CallFormat, callSchema, toolsText } from "./tool-calls.js";

/** A longer schema still constrains decoding, but isn't shown. At about four characters a token, this is an eighth of the context. */
const SHOWN_CHARACTERS_A_POSITION = 0.5;

export interface Conversation {
  messages: Message[];
  tools: Tool[];
  toolChoice: "auto" | "none" | "required" | { name: string };
  schema?: Record<string, unknown> | undefined;
  templateSettings?: Record<string, unknown> | undefined;
}

/** `context` is the context length, in tokens. */
export interface ChatModel {
  tokenizer: ChatTokenizer;
  context: number;
  calls: CallFormat;
}

/** A conversation as the model is asked it, before any memory is added. */
export interface PreparedChat extends ChatOptions {
  messages: Message[];
  /** Prefills the reply. */
  opening: string;
  schema: object | undefined;
  /** What begins a tool call in the reply, where one may be made. */
  callMark: string | undefined;
}

/** For a template that wants turns to alternate, and the user's to come first. */
function alternating(messages: Message[]): Message[] {
  const system = messages.filter(({ role }) => role === "system").map(({ content }) => content);
  const turns: Message[] = [];
  for (const turn of messages.filter(({ role }) => role !== "system")) {
    const last = turns.at(-1);
    if (!last && turn.role !== "user") turns.push({ role: "user", content: "" });
    if (last?.role !== turn.role || last.tool_calls || turn.tool_calls || turn.role === "tool") turns.push({ ...turn });
    else last.content += `\n\n${turn.content}`;
  }
  return [...(system.length > 0 ? [{ role: "system" as const, content: system.join("\n\n") }] : []), ...turns];
}

function constraintsOf(
  { tools, toolChoice, schema }: Conversation,
  calls: CallFormat,
): Pick<PreparedChat, "opening" | "schema" | "callMark"> {
  if (tools.length === 0 || toolChoice === "none") return { opening: "", schema, callMark: undefined };
  if (toolChoice !== "auto") {
    const offered = tools.filter((tool) => toolChoice === "required" || tool.function.name === toolChoice.name);
    return { opening: calls.opening, schema: callSchema(offered, calls), callMark: CALL_OBJECT };
  }
  if (schema) return { opening: "", schema: callSchema(tools, calls, schema), callMark: CALL_OBJECT };
  return { opening: "", schema, callMark: calls.opening.trim() || CALL_OBJECT };
}

export function prepareChat(chat: Conversation, { tokenizer, context, calls }: ChatModel): PreparedChat {
  // Special tokens are broken up in every string, so that no caller's text can end a turn.
  const plain = <Value>(value: Value): Value =>
    JSON.parse(JSON.stringify(value, (_, part) => (typeof part === "string" ? tokenizer.asPlainText(part) : part)));
  const tools = chat.toolChoice === "none" ? [] : plain(chat.tools);
  const escaped = plain(calls.isNative ? chat.messages : chat.messages.map(asPlainTurn));
  const schemaText = chat.schema ? JSON.stringify(plain(chat.schema)) : "";
  const added = [
    tools.length > 0 && !calls.isNative && toolsText(tools),
    schemaText &&
      schemaText.length <= context * SHOWN_CHARACTERS_A_POSITION &&
      `Reply in JSON, to this schema:\n${schemaText}`,
  ];
  const system = [systemOf(escaped), ...added].filter(Boolean).join("\n\n");
  const turns = afterSystem(escaped);
  const messages: Message[] = [
    ...(system || escaped[0]?.role === "system" ? [{ role: "system" as const, content: system }] : []),
    ...(turns.length > 0 ? turns : [{ role: "user" as const, content: "" }]),
  ];
  return {
    messages: tokenizer.template.refuses(messages) ? alternating(messages) : messages,
    tools: calls.isNative && tools.length > 0 ? tools : undefined,
    chat_template_kwargs: chat.templateSettings && plain(chat.templateSettings),
    ...constraintsOf(chat, calls),
  };
}

export function renderChat(prepared: PreparedChat, memory: Memory, tokenizer: ChatTokenizer): string {
  return tokenizer.renderPrompt(withMemory(prepared.messages, memory), prepared) + prepared.opening;
}
