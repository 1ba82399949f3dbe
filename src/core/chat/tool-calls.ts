// Tool calls: how a model is told of its tools, how it spells a call, and how one is read from its reply.

import { randomBytes } from "node:crypto";
import { attempt, isPlainObject } from "es-toolkit";
import { QUESTION } from "./chat-template.js";
import { type Message, probeTool, type Tool, type ToolCall } from "./messages.js";
import type { ChatTokenizer } from "./tokenizer.js";

/** Its arguments are JSON text. */
export type WrittenCall = ToolCall & { id: string; function: { arguments: string } };

/** A call is `opening`, and then a JSON object with a name and arguments. */
export interface CallFormat {
  opening: string;
  argumentsKey: string;
  /** Whether the model's own template writes tools and calls. */
  isNative: boolean;
}

/** Hermes's, which many small models have seen. */
const PLAIN = { opening: "<tool_call>\n", closing: "\n</tool_call>", argumentsKey: "arguments", isNative: false };
const PROBE = "gainchain_probe";
export const CALL_OBJECT = '{"name"';

/** The template's format, if it lists tools and writes a call as a JSON object, and otherwise Hermes's. */
export function callFormatOf(tokenizer: ChatTokenizer): CallFormat {
  const tools = [probeTool(PROBE)];
  const call = { id: "123456789", type: "function" as const, function: { name: PROBE, arguments: { a: 1 } } };
  const [, text] = attempt(() => {
    const listsTools = tokenizer.renderPrompt([QUESTION], { tools }).includes(PROBE);
    return listsTools ? tokenizer.turnText({ role: "assistant", content: "", tool_calls: [call] }, { tools }) : "";
  });
  const [, opening = "", key] = text?.match(new RegExp(`^(.*?)\\{"name": ?"${PROBE}", ?"(\\w+)": ?\\{`, "s")) ?? [];
  return key ? { opening, argumentsKey: key, isNative: true } : PLAIN;
}

/** For the system message, where the template has no place for tools. */
export function toolsText(tools: Tool[]): string {
  const form = `${PLAIN.opening}{"name": "function name", "arguments": {...}}${PLAIN.closing}`;
  const listed = tools.map((tool) => JSON.stringify(tool.function));
  return ["You can call these functions:", ...listed, `To call one, reply with:\n${form}`].join("\n");
}

/** A turn with its calls, or a tool's result, as text, where the template has no place for them. */
export function asPlainTurn({ role, content, tool_calls: calls = [], reasoning_content }: Message): Message {
  if (role === "tool") return { role: "user", content: `<tool_response>\n${content}\n</tool_response>` };
  const blocks = calls.map(
    ({ function: { name, arguments: args } }) =>
      `${PLAIN.opening}{"name": ${JSON.stringify(name)}, "arguments": ${JSON.stringify(args)}}${PLAIN.closing}`,
  );
  return { role, content: [content, ...blocks].filter(Boolean).join("\n"), reasoning_content };
}

/** A schema's references begin at its root, so they must follow it when it becomes part of another. */
function movedTo(place: string, schema: object): object {
  const follow = (key: string, value: unknown): unknown =>
    key === "$ref" && typeof value === "string" ? value.replace(/^#(?=\/|$)/, `#${place}`) : value;
  const { $schema: _, $id: __, ...moved } = JSON.parse(JSON.stringify(schema, follow));
  return moved;
}

/** A call of one of `tools` or, if it is given, a reply of the schema `otherwise`. */
export function callSchema(tools: Tool[], { argumentsKey }: CallFormat, otherwise?: object): object {
  const calls = tools.map(({ function: { name, parameters = { properties: {} } } }, place) => {
    const closed = "properties" in parameters && { additionalProperties: false };
    const moved = movedTo(`/anyOf/${place}/properties/${argumentsKey}`, { type: "object", ...closed, ...parameters });
    const properties = { name: { const: name }, [argumentsKey]: moved };
    return { type: "object", properties, required: ["name", argumentsKey], additionalProperties: false };
  });
  return { anyOf: [...calls, ...(otherwise ? [movedTo(`/anyOf/${calls.length}`, otherwise)] : [])] };
}

/** The JSON objects that stand in a text, without those nested in others. */
function objectsIn(text: string): string[] {
  const objects: string[] = [];
  let depth = 0;
  let start = 0;
  for (const { 0: mark, index } of text.matchAll(/"(?:[^"\\]|\\.)*"|[{}]/g)) {
    if (mark === "{" && depth++ === 0) start = index;
    if (mark === "}" && depth > 0 && --depth === 0) objects.push(text.slice(start, index + 1));
  }
  return objects;
}

/** Only whole calls of tools that were offered. */
export function callsIn(text: string, tools: Tool[], { argumentsKey }: CallFormat): WrittenCall[] {
  return objectsIn(text).flatMap((json) => {
    const [, call] = attempt(() => JSON.parse(json));
    const args = call?.[argumentsKey] ?? call?.arguments;
    if (!isPlainObject(args) || !tools.some((tool) => tool.function.name === call.name)) return [];
    // Mistral's templates take only ids of nine letters and digits.
    const id = randomBytes(5).toString("hex").slice(1);
    return { id, type: "function" as const, function: { name: call.name, arguments: JSON.stringify(args) } };
  });
}

/** Templates take a call's arguments as an object. */
export function toolCall(id: string | undefined, name: string, json: string): ToolCall {
  const [, value] = attempt(() => JSON.parse(json));
  return { type: "function", id, function: { name, arguments: isPlainObject(value) ? value : json } };
}
