// Fits a chat to the model's template, so that nothing in it is left out silently.
import { isPlainObject, mapValues } from "es-toolkit";
import { type ChatTemplate, QUESTION, TEMPLATE_SETTINGS } from "../../core/chat/chat-template.js";
import {
  type ChatOptions,
  type Message,
  probeTool,
  splitThought,
  THINK,
  type Tools,
} from "../../core/chat/messages.js";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { asPlainTurn, toolsAsText, withCallsAsText } from "../../core/chat/tool-calls.js";
import { afterSystem, systemOf } from "../../core/memory.js";
import { at } from "../../support/lists.js";
import { isBlank, RowFault } from "./fields.js";

const THINK_TAG = /(<\/?think>)/;

type Chat = ChatOptions & { messages: Message[] };

/** Where a template leaves a part out, and the part's name for a message. */
type Omission = { kind: "tools" | "result" | "other"; name: string };

/** Breaks up special tokens in every string. Think tags stay whole in the assistant's turns, even where they are special tokens. */
function asPlain({ messages, tools, chat_template_kwargs }: Chat, tokenizer: ChatTokenizer): Chat {
  function plain<Value>(value: Value): Value {
    if (typeof value === "string") return tokenizer.asPlainText(value) as Value;
    if (Array.isArray(value)) return value.map(plain) as Value;
    return isPlainObject(value) ? (mapValues(value, plain) as Value) : value;
  }
  const pieceOfAnswer = (piece: string): string => (Object.values(THINK).includes(piece) ? piece : plain(piece));
  const plainAnswer = (content: string): string => content.split(THINK_TAG).map(pieceOfAnswer).join("");
  const turns = messages.map(({ role, content, ...rest }) => ({
    role,
    content: role === "assistant" ? plainAnswer(content) : plain(content),
    ...plain(rest),
  }));
  return { messages: turns, tools: plain(tools), chat_template_kwargs };
}

/** Lists the tools in the system message, or before the first turn if the template has none. */
function withToolsListed(messages: Message[], tools: Tools, { foldsSystem }: ChatTokenizer): Message[] {
  const listed = tools && toolsAsText(tools);
  const system: Message = { role: "system", content: [systemOf(messages), listed].filter(Boolean).join("\n\n") };
  if (!system.content) return afterSystem(messages);
  const first = at(messages, 0);
  return first.role === "user" && foldsSystem
    ? messages.with(0, { ...first, content: `${listed}\n\n${first.content}` })
    : [system, ...afterSystem(messages)];
}

function withResultsAsText(messages: Message[], template: ChatTemplate): Message[] {
  const turns: Message[] = [];
  const mustAlternate = template.refuses([QUESTION, QUESTION]);
  for (const message of messages) {
    const turn = message.role === "tool" ? asPlainTurn(message) : { ...message };
    const last = turns.at(-1);
    if (mustAlternate && turn.role === "user" && last?.role === "user") last.content += `\n${turn.content}`;
    else turns.push(turn);
  }
  return turns;
}

/** Puts a mark in each part of the chat, and looks for the marks in what is trained on. */
function omissions({ messages, tools, ...options }: Chat, template: ChatTemplate): Omission[] {
  const parts: Omission[] = [];
  const mark = (kind: Omission["kind"], name: string): string => `_gainchain${parts.push({ kind, name }) - 1}_`;
  const marked = messages.map((turn, place): Message => {
    const name = turn.role === "system" ? "its system message" : `the text of turn ${place + 1}, the ${turn.role}'s`;
    const hasText = (turn.role === "assistant" ? splitThought(turn).answer : turn.content).trim();
    return {
      ...turn,
      content: hasText ? turn.content + mark(turn.role === "tool" ? "result" : "other", name) : turn.content,
      tool_calls: turn.tool_calls?.map(({ function: called, ...call }) => ({
        ...call,
        function: { ...called, name: called.name + mark("other", `a call of ${called.name} in turn ${place + 1}`) },
      })),
    };
  });
  const listed = tools && [...tools, probeTool(mark("tools", "its tools"), ".")];
  const { prompt, text } = template.turn(marked, { ...options, tools: listed });
  const rendered = new Set([...(prompt + text).matchAll(/_gainchain(\d+)_/g)].map(([, place]) => Number(place)));
  return parts.filter((_, place) => !rendered.has(place));
}

/** A template that knows no tools gets them as text. Anything else that it would leave out is refused. */
export function fitted(original: Chat, tokenizer: ChatTokenizer): Chat {
  const { template } = tokenizer;
  const chat = asPlain(original, tokenizer);
  const hasResults = chat.messages.some(({ role }) => role === "tool");
  const usesTools = chat.tools || hasResults || chat.messages.some((turn) => turn.tool_calls);
  if (usesTools) {
    const writesCalls = template.writesCalls(chat);
    const missing = writesCalls ? omissions(chat, template).map(({ kind }) => kind) : ["tools", "result"];
    if (!writesCalls) chat.messages = chat.messages.map(withCallsAsText);
    if (hasResults && missing.includes("result")) chat.messages = withResultsAsText(chat.messages, template);
    if (missing.includes("tools")) {
      chat.messages = withToolsListed(chat.messages, chat.tools, tokenizer);
      chat.tools = undefined;
    }
  }
  for (const [name, value] of Object.entries(chat.chat_template_kwargs ?? {})) {
    if (!(name in TEMPLATE_SETTINGS) && !isBlank(value) && !template.source(chat).includes(name))
      throw new RowFault(`chat_template_kwargs has ${name}, which the model's chat template never reads. Remove it`);
  }
  const [omitted] = omissions(chat, template);
  if (!omitted) return chat;
  throw new RowFault(
    `the model's chat template leaves out ${omitted.name}. Move that into a turn that it writes, or remove it`,
  );
}
