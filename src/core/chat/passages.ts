// The texts that a chat is trained as.
import { InputError } from "../../support/errors.js";
import { at } from "../../support/lists.js";
import type { ChatTemplate } from "./chat-template.js";
import { type ChatOptions, isTrained, type Message } from "./messages.js";
import type { Span } from "./tokenizer.js";

/** Up to this many turns, it costs little to render the chat again for each. */
const FEW_TURNS = 16;

export interface Passage {
  text: string;
  /** The parts that carry loss. */
  turns: Span[];
}

/**
 * A long chat in linear time. Each turn is rendered after the chat's opening alone, and the pieces count only if
 * together they are the whole render.
 */
function pieced(messages: Message[], options: ChatOptions, template: ChatTemplate): Passage | undefined {
  const [first = 0, ...later] = [...messages.keys()].filter((place) => at(messages, place).role === "assistant");
  const head = messages.slice(0, first + 1);
  const start = template.turn(head, options);
  const opening = start.prompt + start.text;
  const passage: Passage = { text: opening, turns: [] };
  if (isTrained(at(messages, first))) passage.turns.push([start.prompt.length, opening.length]);
  for (const [index, place] of later.entries()) {
    const since = messages.slice((later[index - 1] ?? first) + 1, place + 1);
    const { prompt, text } = template.turn([...head, ...since], options);
    if (!prompt.startsWith(opening)) return undefined;
    passage.text += prompt.slice(opening.length) + text;
    if (isTrained(at(messages, place))) passage.turns.push([passage.text.length - text.length, passage.text.length]);
  }
  const whole = template.turn(messages, options);
  return passage.text === whole.prompt + whole.text ? passage : undefined;
}

/** Turns share a passage unless the template rewrites earlier ones, as Qwen3's does. */
export function passagesOf(messages: Message[], options: ChatOptions, template: ChatTemplate): Passage[] {
  const places = [...messages.keys()].filter((place) => isTrained(at(messages, place)));
  try {
    const whole = places.length > FEW_TURNS && pieced(messages, options, template);
    if (whole) return [whole];
  } catch (error) {
    // A template may refuse a piece, such as a tool's result without its call, and yet take the whole.
    if (!(error instanceof InputError)) throw error;
  }
  const passages: Passage[] = [];
  for (const place of places) {
    const { prompt, text } = template.turn(messages.slice(0, place + 1), options);
    const last = passages.at(-1);
    const passage = last && prompt.startsWith(last.text) ? last : { text: "", turns: [] };
    if (passage !== last) passages.push(passage);
    passage.text = prompt + text;
    passage.turns.push([prompt.length, passage.text.length]);
  }
  return passages;
}
