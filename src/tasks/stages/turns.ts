// Reads turns, their parts and tools, in any vendor's or trainer's form, as OpenAI's messages, which chat templates take.
import { findKey, uniq } from "es-toolkit";
import { type Message, splitThought, THINK, type ToolCall, type Tools } from "../../core/chat/messages.js";
import { digitsOf, stringifyExactly } from "../../support/exact-json.js";
import { shown } from "../../support/words.js";
import {
  type Fields,
  fieldsOf,
  isBlank,
  isFields,
  listOf,
  optionalText,
  parsedIfJson,
  RowFault,
  textOf,
  wrong,
} from "./fields.js";

/** A `call` is a turn of the assistant's whose content is its calls, as JSON. */
type TurnKind = Message["role"] | "call";

const ROLES: Record<TurnKind, string[]> = {
  system: ["system", "developer"],
  user: ["user"],
  assistant: ["assistant", "model"],
  tool: ["tool", "function", "ipython", "observation", "tool_response", "function_response"],
  call: ["function_call", "tool_call"],
};
const SHAREGPT_ROLES = { ...ROLES, user: ["user", "human"], assistant: [...ROLES.assistant, "gpt", "chatgpt", "bot"] };
const REASONING_FIELDS = ["reasoning_content", "thinking", "reasoning"];
const PARTIAL_LOSS = ["train_detail", "training_detail", "loss_scale"];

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

/** A function that isn't in a `{type, function}` is put in one if `wraps`, and otherwise reaches the template as it is. */
export function toolsOf(value: unknown, path: string, wraps: boolean): NonNullable<Tools> {
  const parsed = parsedIfJson(value);
  if (isBlank(parsed)) return [];
  return listOf(parsed, path).flatMap((item, place): object[] => {
    const toolPath = `${path}.${place}`;
    const tool = withoutNulls(fieldsOf(parsedIfJson(item), toolPath)) as Fields;
    const declared = tool.functionDeclarations ?? tool.function_declarations;
    if (declared) return toolsOf(listOf(declared, toolPath), toolPath, true);
    const { input_schema: parameters, ...rest } = tool;
    if (parameters) return [{ type: "function", function: { ...rest, parameters } }];
    return [wraps && !tool.function ? { type: "function", function: tool } : tool];
  });
}

function callOf(value: unknown, path: string): ToolCall {
  const call = fieldsOf(parsedIfJson(value), path);
  if (call.type !== undefined && !["function", "tool_use", "tool_call"].includes(call.type as string))
    throw wrong(`${path}.type`, call.type, '"function"');
  const { name, ...rest } = call.function === undefined ? call : fieldsOf(call.function, `${path}.function`);
  if (typeof name !== "string" || !name) throw wrong(`${path}.name`, name, "the name of a function");
  // OpenAI's format has the arguments as a string, and most chat templates want the object.
  const args = parsedIfJson(rest.arguments ?? rest.args ?? rest.input ?? rest.parameters) ?? {};
  const digits = digitsOf(args);
  const id = optionalText(call.id, `${path}.id`);
  return { type: "function", id, function: { name, arguments: args }, ...(digits && { digits }) };
}

/** One call or a list of them, as they are or as JSON. */
function callsOf(value: unknown, path: string): ToolCall[] {
  const parsed = parsedIfJson(value);
  if (isBlank(parsed)) return [];
  return Array.isArray(parsed)
    ? listOf(parsed, path).map((call, place) => callOf(call, `${path}.${place}`))
    : [callOf(parsed, path)];
}

/** A turn's flags for whether it carries loss, and the value that means that it does. */
const LOSS_FLAGS = { weight: 1, train: 1, training: 1, loss: 1, loss_mask: 1, step_loss_mask: 1, mask: 0, masked: 0 };
const MEDIA = ["image", "images", "image_url", "video", "videos", "audio", "audios"];

interface Content {
  text: string;
  thoughts: string[];
  calls: ToolCall[];
  /** Anthropic and Gemini put tools' results in a turn of the user's. */
  results: Message[];
}

export function refuseMedia(fields: Fields, prefix: string): void {
  const key = MEDIA.find((name) => !isBlank(fields[name]));
  if (key) throw new RowFault(`it has ${prefix}${key}, but only text is read. Remove the field or the row`);
}

/** Undefined if the turn doesn't say. */
function carriesLoss(fields: Fields, path: string): boolean | undefined {
  const flags = Object.entries(LOSS_FLAGS).flatMap(([key, trained]) => {
    const value = fields[key];
    if (value === undefined) return [];
    if ([0, 1, false, true].includes(value as number)) return Number(value) === trained;
    throw new RowFault(`${path}.${key} is ${shown(value)}, but a turn is trained on in full or not at all. Use 0 or 1`);
  });
  if (new Set(flags).size > 1) throw new RowFault(`${path} says both that it is trained on and that it isn't`);
  return flags[0];
}

function resultOf(result: Fields, path: string): Message {
  const output = result.content ?? result.response;
  return {
    role: "tool",
    content: isFields(output) ? stringifyExactly(output) : onlyText(output, path),
    tool_call_id: optionalText(result.tool_use_id ?? result.id, path),
    name: optionalText(result.name, path),
  };
}

function addPart(content: Content, value: unknown, path: string): void {
  const part = typeof value === "string" ? { text: value } : fieldsOf(value, path);
  const call = part.type === "tool_use" ? part : (part.functionCall ?? part.function_call);
  const result = part.type === "tool_result" ? part : (part.functionResponse ?? part.function_response);
  const text = part.text ?? part.refusal ?? (part.type === "text" ? (part.value ?? part.content) : undefined);
  const isThought = part.thought === true || part.type === "thinking" || part.type === "reasoning";
  refuseMedia(part, `${path}.`);
  if (carriesLoss(part, path) === false)
    throw new RowFault(`${path} is marked to carry no loss, but only whole turns can be. Mark its turn`);
  if (call) content.calls.push(callOf(call, path));
  else if (result) content.results.push(resultOf(fieldsOf(result, path), path));
  else if (isThought) content.thoughts.push(onlyText(part.thinking ?? part.reasoning ?? text ?? part.value, path));
  else if (text !== undefined && !/image|audio|video|file|document/.test(textOf(part.type ?? "", path)))
    content.text += textOf(text, `${path}.text`);
  else throw new RowFault(`${path} is ${shown(part.type ?? Object.keys(part))}, but only text is read. Remove it`);
}

function contentOf(value: unknown, path: string): Content {
  const content: Content = { text: "", thoughts: [], calls: [], results: [] };
  if (!Array.isArray(value)) return { ...content, text: textOf(value ?? "", path) };
  for (const [place, part] of value.entries()) addPart(content, part, `${path}.${place}`);
  return content;
}

export function onlyText(value: unknown, path: string): string {
  const { text, ...others } = contentOf(value, path);
  if (!Object.values(others).every(isBlank)) throw new RowFault(`${path} may hold only text`);
  return text;
}

function kindOfTurn(turn: Fields, path: string, isShareGpt: boolean): TurnKind {
  const key = turn.role === undefined && turn.from !== undefined ? "from" : "role";
  const name = turn[key];
  const takesAny = isShareGpt || key === "from";
  const roles = takesAny ? SHAREGPT_ROLES : ROLES;
  const kind = typeof name === "string" && findKey(roles, (aliases) => aliases.includes(name.toLowerCase()));
  if (kind) return kind;
  const usual = takesAny ? "system, human, gpt, function_call or observation" : "system, user, assistant or tool";
  throw wrong(`${path}.${key}`, name, usual);
}

function contentOfTurn(kind: TurnKind, turn: Fields, path: string): Content {
  const keys = ["content", "value", "parts", "text", "refusal"];
  const key = keys.find((name) => !isBlank(turn[name])) ?? keys.find((name) => turn[name] !== undefined);
  const value = turn[key ?? ""];
  const valuePath = `${path}.${key}`;
  if (!key && kind === "user") throw new RowFault(`${path}.content is missing or null, but must be text`);
  if (kind === "call") {
    const split = typeof value === "string" && splitThought({ role: "assistant", content: value });
    const hasThought = split && parsedIfJson(value) === value;
    const calls = callsOf(hasThought ? split.answer.replace(/<\/?tool_call>/g, "") : value, valuePath);
    return { text: "", thoughts: hasThought ? [split.thought] : [], calls, results: [] };
  }
  const isPart = (item: unknown): boolean => isFields(item) && ("text" in item || "type" in item);
  const isData = isFields(value) || (Array.isArray(value) && !value.some(isPart));
  return contentOf(kind === "tool" && isData ? stringifyExactly(value) : value, valuePath);
}

/** The reasoning in an object's fields. Servers give the same text under two names. */
export function thoughtsIn(fields: Fields, prefix: string): string[] {
  return uniq(REASONING_FIELDS.map((key) => onlyText(fields[key], prefix + key))).filter((text) => text.trim());
}

export function withThoughts(turn: Message, thoughts: string[], path: string): Message {
  const thought = thoughts.filter((text) => text.trim()).join("\n\n");
  if (!thought) return turn;
  const inline = splitThought(turn);
  if (inline.thought && inline.thought !== thought.trim())
    throw new RowFault(`${path} has reasoning in two places, and they differ. Keep one`);
  return {
    ...turn,
    content: turn.content.includes(THINK.close) ? inline.answer : turn.content,
    reasoning_content: thought,
  };
}

function messagesOf(value: unknown, path: string, isShareGpt: boolean): Message[] {
  const turn = fieldsOf(value, path);
  const kind = kindOfTurn(turn, path, isShareGpt);
  const role = kind === "call" ? "assistant" : kind;
  refuseMedia(turn, `${path}.`);
  const partial = PARTIAL_LOSS.find((key) => !isBlank(turn[key]));
  if (partial)
    throw new RowFault(`it has ${path}.${partial}, but a turn is trained on in full or not at all. Use weight`);

  const said = contentOfTurn(kind, turn, path);
  const calls = said.calls.concat(
    ...["tool_calls", "function_call"].map((key) => callsOf(turn[key], `${path}.${key}`)),
  );
  const thoughts = uniq(said.thoughts.concat(thoughtsIn(turn, `${path}.`)));
  const isTrained = carriesLoss(turn, path);
  if (role !== "assistant" && (calls.length > 0 || thoughts.length > 0))
    throw new RowFault(`${path} has tool calls or reasoning, which only the assistant's turns can`);
  if (role !== "assistant" && isTrained)
    throw new RowFault(`${path} is marked to be trained on, but only the assistant's turns are. Remove the mark`);
  if (said.results.length > 0 && (role === "assistant" || role === "system"))
    throw new RowFault(`${path} holds a tool's result, which belongs in a turn of the user's or the tool's`);

  const message: Message = {
    role,
    content: said.text,
    tool_calls: calls.length > 0 ? calls : undefined,
    tool_call_id: optionalText(turn.tool_call_id, `${path}.tool_call_id`),
    name: optionalText(turn.name, `${path}.name`),
    ...(role === "assistant" && isTrained === false && { weight: 0 }),
  };
  return said.results.length > 0 && !said.text
    ? said.results
    : [...said.results, withThoughts(message, thoughts, path)];
}

export function turnsOf(value: unknown, path: string, isShareGpt = false): Message[] {
  return listOf(parsedIfJson(value), path).flatMap((turn, place) => messagesOf(turn, `${path}.${place}`, isShareGpt));
}

/** As context, where the assistant's turns carry no loss unless they say that they do. */
export function promptTurnsOf(value: unknown, path: string): Message[] {
  return listOf(value, path).flatMap((turn, place) => {
    const turnPath = `${path}.${place}`;
    const isTrained = carriesLoss(fieldsOf(turn, turnPath), turnPath);
    return messagesOf(turn, turnPath, false).map((message) =>
      message.role === "assistant" && !isTrained ? { ...message, weight: 0 } : message,
    );
  });
}
