// A conversation with tools or a schema, made fit for any model's template.

import { afterSystem, type Memory, systemOf, withMemory } from "../memory.js";
import { CALL_OBJECT, objectSyntax } from "./call-syntaxes.js";
import type { ChatTemplate } from "./chat-template.js";
import type { ChatOptions, Message, Tool } from "./messages.js";
import { type ReplyFormat, thinkTagsOf } from "./replies.js";
import type { ChatTokenizer } from "./tokenizer.js";
import { asPlainTurn, type CallFormat, callFormatOf, callSchema, toolsAsText } from "./tool-calls.js";

/** A longer schema still constrains decoding, but isn't shown. At about four characters a token, this is an eighth of the context. */
const SHOWN_CHARACTERS_A_POSITION = 0.5;

export interface Conversation {
  messages: Message[];
  tools: Tool[];
  toolChoice: "auto" | "none" | "required" | { name: string };
  /** False keeps only a reply's first call. */
  parallelCalls?: boolean | undefined;
  schema?: Record<string, unknown> | undefined;
  templateSettings?: Record<string, unknown> | undefined;
}

/** `context` is the context length, in tokens. */
export interface ChatModel {
  tokenizer: ChatTokenizer;
  context: number;
}

/** A conversation as the model is asked it, before any memory is added. */
export interface PreparedChat extends ChatOptions {
  messages: Message[];
  /** Prefills the reply. */
  opening: string;
  schema: object | undefined;
  /** How what follows `opening` is read. */
  replyFormat: ReplyFormat;
}

/** For a strict template: turns alternate, the user's comes first, and none has thinking, which gpt-oss's refuses beside text and a call. */
function alternating(messages: Message[]): Message[] {
  const system = messages.filter(({ role }) => role === "system").map(({ content }) => content);
  const turns: Message[] = [];
  for (const turn of messages.filter(({ role }) => role !== "system")) {
    const last = turns.at(-1);
    if (!last && turn.role !== "user") turns.push({ role: "user", content: "" });
    if (last?.role !== turn.role || last.tool_calls || turn.tool_calls || turn.role === "tool")
      turns.push({ ...turn, reasoning_content: undefined });
    else last.content += `\n\n${turn.content}`;
  }
  return [...(system.length > 0 ? [{ role: "system" as const, content: system.join("\n\n") }] : []), ...turns];
}

type Thinking = Omit<ReplyFormat, "calls">;

function thinkingAfter(messages: Message[], options: ChatOptions, template: ChatTemplate): Thinking {
  const thinkTags = thinkTagsOf(template.source(options));
  const prompt = template.render(messages, true, options).trimEnd();
  const opened = thinkTags.find(({ open }) => prompt.endsWith(open));
  if (!opened) return { thinkTags };
  const plainAnswer = template.answer({ role: "assistant", content: "." }, options);
  const mayStayOpen = plainAnswer.prompt.trimEnd().endsWith(opened.open) && !plainAnswer.text.includes(opened.close);
  return { thinkTags, opened, mayStayOpen };
}

function constraintsOf(
  { tools, toolChoice, parallelCalls, schema }: Conversation,
  { syntax, constrained, most }: CallFormat,
  thinking: Thinking,
): Pick<PreparedChat, "opening" | "schema" | "replyFormat"> {
  const mayCall = tools.length > 0 && toolChoice !== "none";
  const mustCall = mayCall && toolChoice !== "auto";
  if (!schema && !mustCall) {
    const calls = mayCall ? { syntax, tools, most: parallelCalls === false ? 1 : most } : undefined;
    return { opening: "", schema, replyFormat: { ...thinking, calls } };
  }
  // A schema holds from the first token, which leaves no room to think.
  const closing = thinking.opened ? `\n${thinking.opened.close}\n\n` : "";
  if (!mayCall) return { opening: closing, schema, replyFormat: { thinkTags: [] } };
  const { opening, argumentsKey } = constrained;
  const offered = tools.filter((tool) => typeof toolChoice === "string" || tool.function.name === toolChoice.name);
  const calls = { syntax: objectSyntax(CALL_OBJECT, argumentsKey), tools: offered, most: 1 };
  return {
    opening: closing + (mustCall ? opening : ""),
    schema: callSchema(offered, argumentsKey, mustCall ? undefined : schema),
    replyFormat: { thinkTags: [], calls, isCallAlone: true },
  };
}

export function prepareChat(chat: Conversation, { tokenizer, context }: ChatModel): PreparedChat {
  const { template } = tokenizer;
  const format = callFormatOf(template);
  const { writes } = format;
  // Special tokens are broken up in every string, so that no caller's text can end a turn.
  const plain = <Value>(value: Value): Value =>
    JSON.parse(JSON.stringify(value, (_, part) => (typeof part === "string" ? tokenizer.asPlainText(part) : part)));
  const tools = chat.toolChoice === "none" ? [] : plain(chat.tools);
  const isWritten = ({ role }: Message): boolean => (role === "tool" ? writes.results : writes.calls);
  const escaped = plain(chat.messages.map((turn) => (isWritten(turn) ? turn : asPlainTurn(turn))));
  const schemaText = chat.schema ? JSON.stringify(plain(chat.schema)) : "";
  const added = [
    tools.length > 0 && !writes.tools && `${toolsAsText(tools)}\nTo call a function, reply with:\n${format.example}`,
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
  const options = {
    tools: writes.tools && tools.length > 0 ? tools : undefined,
    chat_template_kwargs: chat.templateSettings && plain(chat.templateSettings),
  };
  const fitted = template.refuses(messages) ? alternating(messages) : messages;
  return { messages: fitted, ...options, ...constraintsOf(chat, format, thinkingAfter(fitted, options, template)) };
}

export function renderChat(prepared: PreparedChat, memory: Memory, tokenizer: ChatTokenizer): string {
  return tokenizer.renderPrompt(withMemory(prepared.messages, memory), prepared) + prepared.opening;
}
