// From a request to the tokens that the model reads.

import { type Arranged, renderArranged, type Speaker } from "../core/chat/tool-prompts.js";
import type { Memory } from "../core/memory.js";
import { count } from "../support/words.js";
import { RequestError } from "./errors.js";

/** Tokenising takes about 100 bytes a character, so a text that may be far too long is counted in windows of this many. */
const WINDOW_CHARACTERS = 16_384;
/** More than cutting a text into windows adds to its tokens. */
const CUTTING_MARGIN = 1.05;
const USUAL_CHARACTERS_A_TOKEN = 4;

export function tooLong(tokens: number, context: number, what = "messages", bound = ""): RequestError {
  // LiteLLM tells this error by its words.
  const message = `This model's maximum context length is ${count(context)} tokens. However, your ${what} resulted in ${bound}${count(tokens)} tokens.`;
  return new RequestError(400, "context_length_exceeded", message, "messages");
}

/** Where a cut falls within a surrogate pair, its half is replaced, since that can't be tokenised. */
function sliceOf(text: string, start: number, end?: number): string {
  return Buffer.from(text.slice(start, end)).toString();
}

function usualCharacters(context: number): number {
  return Math.max(WINDOW_CHARACTERS, USUAL_CHARACTERS_A_TOKEN * context);
}

/** Refuses a text that is clearly longer than the context, and tokenises little more of it than would fit. */
export async function checkMayFit(text: string, { tokenizer, context }: Speaker, what = "messages"): Promise<void> {
  if (text.length <= usualCharacters(context)) return;
  let tokens = 0;
  for (let start = 0; start < text.length; start += WINDOW_CHARACTERS) {
    tokens += (await tokenizer.encodeOnce(sliceOf(text, start, start + WINDOW_CHARACTERS))).length;
    if (tokens > CUTTING_MARGIN * context) throw tooLong(context, context, what, "over ");
  }
}

/** Drops the middle of a text whose ends would each fill the context. Methods shorten it further, by its tokens. */
export function clipped(text: string, context: number): string {
  const end = usualCharacters(context);
  return text.length <= 2 * end ? text : `${sliceOf(text, 0, end)} [...] ${sliceOf(text, -end)}`;
}

/** A memory's oldest examples give way, until the prompt leaves `room` for the reply. */
export async function promptOf(
  arranged: Arranged,
  memory: Memory,
  room: number,
  speaker: Speaker,
): Promise<Int32Array> {
  const { tokenizer, context } = speaker;
  const bare = renderArranged(arranged, { ...memory, examples: [] }, tokenizer);
  await checkMayFit(bare, speaker);
  const examples = [...(memory.examples ?? [])];
  for (;;) {
    const text = examples.length > 0 ? renderArranged(arranged, { ...memory, examples }, tokenizer) : bare;
    const tokens = Int32Array.from(await tokenizer.encodeOnce(text));
    if (examples.length === 0 && tokens.length >= context) throw tooLong(tokens.length, context);
    if (examples.length === 0 || tokens.length + room <= context) return tokens;
    for (let over = tokens.length + room - context; over > 0 && examples.length > 0; )
      over -= examples.shift()?.tokens ?? 0;
  }
}
