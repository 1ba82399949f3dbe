// A turn's content: text, or a list of parts in OpenAI's, Anthropic's or Gemini's form.
import type { Message, ToolCall } from "../../core/chat/messages.js";
import { shown } from "../../support/words.js";
import { type Fields, fieldsOf, isBlank, isFields, optionalText, RowFault, textOf } from "./fields.js";
import { callOf } from "./tools.js";

/** A turn's flags for whether it carries loss, and the value that means that it does. */
const LOSS_FLAGS = { weight: 1, train: 1, training: 1, loss: 1, loss_mask: 1, step_loss_mask: 1, mask: 0, masked: 0 };
const MEDIA = ["image", "images", "image_url", "video", "videos", "audio", "audios"];

export interface Content {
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
export function carriesLoss(fields: Fields, path: string): boolean | undefined {
  const said = Object.entries(LOSS_FLAGS).flatMap(([key, trained]) => {
    const value = fields[key];
    if (value === undefined) return [];
    if ([0, 1, false, true].includes(value as number)) return Number(value) === trained;
    throw new RowFault(`${path}.${key} is ${shown(value)}, but a turn is trained on in full or not at all. Use 0 or 1`);
  });
  if (new Set(said).size > 1) throw new RowFault(`${path} says both that it is trained on and that it isn't`);
  return said[0];
}

function resultOf(result: Fields, path: string): Message {
  const given = result.content ?? result.response;
  return {
    role: "tool",
    content: isFields(given) ? JSON.stringify(given) : onlyText(given, path),
    tool_call_id: optionalText(result.tool_use_id ?? result.id, path),
    name: optionalText(result.name, path),
  };
}

function addPart(content: Content, given: unknown, path: string): void {
  const part = typeof given === "string" ? { text: given } : fieldsOf(given, path);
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

export function contentOf(value: unknown, path: string): Content {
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
