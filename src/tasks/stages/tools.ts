// Tools and their calls, from each vendor's form to OpenAI's, which chat templates take.
import type { ToolCall, Tools } from "../../core/chat/messages.js";
import {
  type Fields,
  fieldsOf,
  isBlank,
  isFields,
  listOf,
  optionalText,
  parsedIfJson,
  RowFault,
  wrong,
} from "./fields.js";

/** The keys of a schema under which null is a value, or values are data. */
const HOLDS_DATA = ["default", "const", "enum", "examples"];

/** Parquet gives every tool the parameters of all the others, as nulls. */
function withoutNulls(schema: unknown, isProperties = false): unknown {
  if (Array.isArray(schema)) return schema.map((part) => withoutNulls(part));
  if (!isFields(schema)) return schema;
  return Object.fromEntries(
    Object.entries(schema).flatMap(([key, value]) => {
      if (!isProperties && HOLDS_DATA.includes(key) && (value !== null || key !== "enum")) return [[key, value]];
      return value == null ? [] : [[key, withoutNulls(value, !isProperties && key === "properties")]];
    }),
  );
}

function hasRoundedNumber(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21;
  return typeof value === "object" && value !== null && Object.values(value).some(hasRoundedNumber);
}

/** A function that isn't in a `{type, function}` is put in one if `wraps`, and otherwise reaches the template as it is. */
export function toolsOf(value: unknown, path: string, wraps: boolean): NonNullable<Tools> {
  const given = parsedIfJson(value);
  if (isBlank(given)) return [];
  return listOf(given, path).flatMap((item, place): object[] => {
    const own = `${path}.${place}`;
    const tool = withoutNulls(fieldsOf(parsedIfJson(item), own)) as Fields;
    const declared = tool.functionDeclarations ?? tool.function_declarations;
    if (declared) return toolsOf(listOf(declared, own), own, true);
    const { input_schema: parameters, ...rest } = tool;
    if (parameters) return [{ type: "function", function: { ...rest, parameters } }];
    return [wraps && !tool.function ? { type: "function", function: tool } : tool];
  });
}

export function callOf(value: unknown, path: string): ToolCall {
  const call = fieldsOf(parsedIfJson(value), path);
  if (call.type !== undefined && !["function", "tool_use", "tool_call"].includes(call.type as string))
    throw wrong(`${path}.type`, call.type, '"function"');
  const { name, ...rest } = call.function === undefined ? call : fieldsOf(call.function, `${path}.function`);
  if (typeof name !== "string" || !name) throw wrong(`${path}.name`, name, "the name of a function");
  // OpenAI's format has them as a string, and most chat templates want the object.
  const given = parsedIfJson(rest.arguments ?? rest.args ?? rest.input ?? rest.parameters) ?? {};
  if (hasRoundedNumber(given))
    throw new RowFault(`${path} has an argument with too many digits to be read exactly. Put it in quotes`);
  return { type: "function", id: optionalText(call.id, `${path}.id`), function: { name, arguments: given } };
}

/** One call or a list of them, as they are or as JSON. */
export function callsOf(value: unknown, path: string): ToolCall[] {
  const given = parsedIfJson(value);
  if (isBlank(given)) return [];
  return Array.isArray(given)
    ? listOf(given, path).map((call, place) => callOf(call, `${path}.${place}`))
    : [callOf(given, path)];
}
