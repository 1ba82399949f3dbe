// Tool calls: how a model is told of its tools, and how its template spells a call.

import { attempt, isPlainObject, memoize } from "es-toolkit";
import { digitsOf, isRespelt, parseExactly } from "../../support/exact-json.js";
import { CALL_OBJECT, type CallSyntax, KNOWN_SYNTAXES, namedSyntax, objectSyntax } from "./call-syntaxes.js";
import { type ChatTemplate, QUESTION } from "./chat-template.js";
import { callJson, type Message, probeTool, THINK, type Tool, type ToolCall } from "./messages.js";
import { readReply } from "./replies.js";

export interface CallFormat {
  syntax: CallSyntax;
  /** A call, to show the model where its template lists no tools. */
  example: string;
  /** How a call is spelt under a JSON schema: `opening`, and then an object with a name and arguments. */
  constrained: { opening: string; argumentsKey: string };
  /** The most calls that the template can write in one turn. */
  most: number;
  /** What the template writes itself. The rest is put into the turns as text. */
  writes: Record<"tools" | "calls" | "results", boolean>;
  /** Set if the template writes calls that can't be read. */
  warning?: string;
}

const HERMES_TAGS = { open: "<tool_call>\n", close: "\n</tool_call>" };
/** Hermes's, which many models have seen. */
const HERMES: CallFormat = {
  syntax: objectSyntax(HERMES_TAGS.open.trim(), "arguments"),
  example: `${HERMES_TAGS.open}{"name": "function_name", "arguments": {"parameter": "value"}}${HERMES_TAGS.close}`,
  constrained: { opening: HERMES_TAGS.open, argumentsKey: "arguments" },
  most: Infinity,
  writes: { tools: false, calls: false, results: false },
};
const UNREADABLE =
  "The model's chat template writes tool calls in a format that gainchain can't read. Where tools are offered, the model " +
  "is asked for Hermes's <tool_call> tags instead, which isn't the format that a stage's rows teach it.";

const PROBE = { name: "function_name", arguments: { parameter: "value" } };
const PROBE_CALL: ToolCall = { type: "function", id: "123456789", function: PROBE };
const PROBE_RESULT: Message = { role: "tool", content: "gainchain_result", tool_call_id: PROBE_CALL.id };
const PROBE_TOOLS = [probeTool(PROBE.name)];
const OBJECT_CALL = new RegExp(`^(.*?)\\{"name": ?"${PROBE.name}", ?"(\\w+)": ?\\{`, "s");
const NAMED_CALL = new RegExp(`^(.+?)${PROBE.name}([^{]*)\\{`, "s");

function calling(...calls: ToolCall[]): Message {
  return { role: "assistant", content: "", tool_calls: calls };
}

/** The syntax that reads back the template's own call, if there is one. */
function spellingOf(example: string): Pick<CallFormat, "syntax" | "constrained"> | undefined {
  const spellings = Object.values(KNOWN_SYNTAXES).map((syntax) => ({ syntax, constrained: HERMES.constrained }));
  const [, opening = "", argumentsKey] = example.match(OBJECT_CALL) ?? [];
  const [, before, after = ""] = example.match(NAMED_CALL) ?? [];
  if (argumentsKey && !opening.includes(PROBE.name)) {
    // Mistral's list of calls may or may not follow a space.
    const mark = opening.replace(/\[$/, "").trim() || CALL_OBJECT;
    spellings.push({ syntax: objectSyntax(mark, argumentsKey), constrained: { opening, argumentsKey } });
  } else if (before?.trim())
    spellings.push({ syntax: namedSyntax(before.trim(), after.trim()), constrained: HERMES.constrained });
  return spellings.find(({ syntax }) => {
    const { calls } = readReply(example, { thinkTags: [], calls: { syntax, tools: PROBE_TOOLS, most: 1 } }, "ended");
    return calls[0]?.arguments === JSON.stringify(PROBE.arguments);
  });
}

function probeCallFormat(template: ChatTemplate): CallFormat {
  const options = { tools: PROBE_TOOLS };
  const prompt = (...turns: Message[]): string =>
    attempt(() => template.render([QUESTION, ...turns], true, options))[1] ?? "";
  const written = (...calls: ToolCall[]): string =>
    attempt(() => template.answer(calling(...calls), options).text)[1] ?? "";
  if (!template.writesCalls(options)) return HERMES;
  // Some templates put an empty think block before the call, or close the one that the prompt opened.
  const example = written(PROBE_CALL).replace(new RegExp(`^.*${THINK.close}\\s*`, "s"), "");
  const spelling = spellingOf(example);
  if (!spelling) return { ...HERMES, warning: UNREADABLE };
  const second = { ...PROBE_CALL, id: "987654321", function: { ...PROBE, name: "second_function" } };
  return {
    ...spelling,
    example,
    most: written(PROBE_CALL, second).includes(second.function.name) ? Infinity : 1,
    writes: {
      tools: prompt().includes(PROBE.name),
      calls: true,
      results: prompt(calling(PROBE_CALL), PROBE_RESULT).includes(PROBE_RESULT.content),
    },
  };
}

/** The template's own format if it has one that can be read, and otherwise Hermes's. */
export const callFormatOf = memoize(probeCallFormat, { cache: new WeakMap() as never });

// Where a template has no place for tools, calls or results, stages and prompts write them as this text.

export function toolsAsText(tools: object[]): string {
  return `<tools>\n${tools.map((tool) => JSON.stringify(tool)).join("\n")}\n</tools>`;
}

export function withCallsAsText({ tool_calls: calls = [], tool_call_id: _, name: __, ...turn }: Message): Message {
  const blocks = calls.map((call) => HERMES_TAGS.open + callJson(call) + HERMES_TAGS.close);
  return { ...turn, content: [turn.content, ...blocks].filter(Boolean).join("\n") };
}

export function asPlainTurn(turn: Message): Message {
  if (turn.role !== "tool") return withCallsAsText(turn);
  return { role: "user", content: `<tool_response>\n${turn.content}\n</tool_response>` };
}

/** A schema's references begin at its root, so they must follow it when it becomes part of another. */
function movedTo(place: string, schema: object): object {
  const follow = (key: string, value: unknown): unknown =>
    key === "$ref" && typeof value === "string" ? value.replace(/^#(?=\/|$)/, `#${place}`) : value;
  const { $schema: _, $id: __, ...moved } = JSON.parse(JSON.stringify(schema, follow));
  return moved;
}

/** A call of one of `tools` or, if it is given, a reply of the schema `otherwise`. */
export function callSchema(tools: Tool[], argumentsKey: string, otherwise?: object): object {
  const calls = tools.map(({ function: { name, parameters = { properties: {} } } }, place) => {
    const closed = "properties" in parameters && { additionalProperties: false };
    const moved = movedTo(`/anyOf/${place}/properties/${argumentsKey}`, { type: "object", ...closed, ...parameters });
    const properties = { name: { const: name }, [argumentsKey]: moved };
    return { type: "object", properties, required: ["name", argumentsKey], additionalProperties: false };
  });
  return { anyOf: [...calls, ...(otherwise ? [movedTo(`/anyOf/${calls.length}`, otherwise)] : [])] };
}

/** Templates take a call's arguments as an object. */
export function toolCall(id: string | undefined, name: string, json: string): ToolCall {
  const [, value] = attempt(() => parseExactly(json, isRespelt));
  if (!isPlainObject(value)) return { type: "function", id, function: { name, arguments: json } };
  const digits = digitsOf(value);
  return { type: "function", id, function: { name, arguments: value }, ...(digits && { digits }) };
}
