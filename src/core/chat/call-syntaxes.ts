// The ways in which families of models spell a tool call.

import { attempt, escapeRegExp } from "es-toolkit";
import { get } from "es-toolkit/compat";
import { Cursor, type Member, objectJson } from "./literals.js";
import type { Tool } from "./messages.js";

/** Its arguments are JSON text. */
export interface WrittenCall {
  name: string;
  arguments: string;
}

export interface CallSyntax {
  /** A reply's calls begin at the first of these. */
  marks: string[];
  /** Finds the next call. Its group, if it has one, is the function's name. */
  head: RegExp;
  /** Reads on from the head, and throws unless the call is whole. */
  read(cursor: Cursor, name: string, tools: Tool[]): WrittenCall[];
}

export const CALL_OBJECT = '{"name"';

/** `{"name": "f", "arguments": {...}}`, as Hermes, Qwen3, Llama 3 and Mistral 7B write it. */
export function objectSyntax(mark: string, argumentsKey: string): CallSyntax {
  return {
    marks: [mark],
    head: /\{/,
    read(cursor) {
      const members = new Map(cursor.members(/\}/y));
      const args = members.get(argumentsKey) ?? members.get("arguments");
      return args?.startsWith("{") ? [{ name: JSON.parse(members.get("name") ?? "null"), arguments: args }] : [];
    },
  };
}

function readObject(cursor: Cursor, name: string): WrittenCall[] {
  cursor.expect(/\{/y);
  return [{ name, arguments: objectJson(cursor.members(/\}/y)) }];
}

/** A name between two fixed texts, and then an object, as in Mistral's `[TOOL_CALLS]f[ARGS]{...}` and in Gemma 4. */
export function namedSyntax(before: string, after: string): CallSyntax {
  const head = new RegExp(`${escapeRegExp(before)}\\s*([^\\s{]+?)\\s*${escapeRegExp(after)}\\s*(?=\\{)`);
  return { marks: [before], head, read: readObject };
}

/** The JSON types that a schema allows, or none if it doesn't say. */
function typesOf(schema: unknown, root: unknown, seen = new Set<unknown>()): string[] {
  if (seen.has(schema)) return [];
  seen.add(schema);
  const { type, $ref, anyOf, oneOf, allOf, const: only, enum: values = only } = Object(schema);
  if (type) return [type].flat().map((name) => (name === "integer" ? "number" : name));
  if (values !== undefined) return [values].flat().map((value) => typeOfJson(JSON.stringify(value)));
  const referred = typeof $ref === "string" ? get(root, $ref.split("/").slice(1)) : undefined;
  return [referred, anyOf, oneOf, allOf].flat().flatMap((part) => typesOf(part, root, seen));
}

function typeOfJson(json: string): string {
  const value = JSON.parse(json);
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

/** Tags hold a string without quotes, so only the parameter's schema tells the text "30" from the number. */
function taggedValue(text: string, key: string, parameters: unknown): string {
  const types = typesOf(get(parameters, ["properties", key]), parameters);
  const [, json] = attempt(() => {
    const cursor = new Cursor(text);
    const value = text.trim() ? cursor.value() : "null";
    cursor.expect(/$/y);
    return value;
  });
  if (json === null) return JSON.stringify(text);
  const type = typeOfJson(json);
  const mayBeText = types.includes("string") || (types.length === 0 && !text);
  const isText = mayBeText && (type === "string" || !text || !types.includes(type));
  return isText ? JSON.stringify(text) : json;
}

/** `parameter` has a key and a value as its groups. */
function tagged(parameter: RegExp, closing: RegExp): CallSyntax["read"] {
  return (cursor, name, tools) => {
    const parameters = tools.find((tool) => tool.function.name === name)?.function.parameters;
    const members: Member[] = [];
    while (!cursor.take(closing)) {
      const [, key = "", text = ""] = cursor.expect(parameter);
      members.push([key, taggedValue(text, key, parameters)]);
    }
    return [{ name, arguments: objectJson(members) }];
  };
}

/** `f(a=1), g()` after a mark. */
function pythonSyntax(mark: string): CallSyntax {
  const opening = /[[,]?\s*([\w.-]+)\(/y;
  return {
    marks: [mark],
    head: new RegExp(escapeRegExp(mark)),
    read(cursor) {
      const calls: WrittenCall[] = [];
      for (let match = cursor.take(opening); match; match = cursor.take(opening))
        calls.push({ name: match[1] ?? "", arguments: objectJson(cursor.members(/\)/y)) });
      return calls;
    },
  };
}

/** Those that can't be worked out from one call that the template writes. */
export const KNOWN_SYNTAXES: Record<string, CallSyntax> = {
  // Qwen3.5, Qwen3-Coder and Nemotron 3. Qwen3-Coder often leaves out the outer tag.
  qwenXml: {
    marks: ["<tool_call>", "<function="],
    head: /<function=([^>\n]+)>/,
    read: tagged(/<parameter=([^>\n]+)>\n?(.*?)\n?<\/parameter>(?=\s*<(?:parameter=|\/function>))/sy, /<\/function>/y),
  },
  glm: {
    marks: ["<tool_call>"],
    head: /<tool_call>\s*([^\s<]+)/,
    read: tagged(
      /<arg_key>(.*?)<\/arg_key>\s*<arg_value>(.*?)<\/arg_value>(?=\s*<(?:arg_key|\/tool_call)>)/sy,
      /<\/tool_call>/y,
    ),
  },
  // gpt-oss's template names the function before the channel, and the model mostly after it.
  harmony: {
    marks: ["to=functions.", "<|channel|>commentary to=", "<|channel|>analysis to="],
    head: /to=functions\.([^\s<]+)[^{]*?<\|message\|>/,
    read: readObject,
  },
  deepseek: {
    marks: ["<｜tool▁calls▁begin｜>"],
    head: /<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>(?!\{))?([^\s<]+)(?:<｜tool▁sep｜>|\n```json)/,
    read: readObject,
  },
  lfm: pythonSyntax("<|tool_call_start|>"),
  olmo: pythonSyntax("<function_calls>"),
};
