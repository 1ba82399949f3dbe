// Truncates a filing's text so that its prompt fits a token budget.
import type { Message } from "../../../core/chat/messages.js";
import type { ChatTokenizer } from "../../../core/chat/tokenizer.js";
import { InputError } from "../../../support/errors.js";

/** More than prose ever averages, so a first cut at this rate spares tokenising text that can't fit. */
const CHARS_PER_TOKEN = 8;

export class NoRoomError extends InputError {
  constructor(readonly needed: number) {
    super(`The prompt takes ${needed} tokens before any of the filing.`);
  }
}

/** Never cuts a surrogate pair in half. */
export function firstChars(text: string, count: number | undefined): string {
  return text.slice(0, count).replace(/[\ud800-\udbff]$/, "");
}

/** The prompt with as much of the text's beginning as `budget` tokens allow. The rest of the prompt is never cut. */
export async function fitPrompt(
  build: (text: string) => Message[],
  text: string,
  budget: number,
  tokenizer: ChatTokenizer,
): Promise<{ messages: Message[]; tokens: number; chars: number }> {
  const measure = async (part: string): Promise<number> =>
    (await tokenizer.encodeOnce(tokenizer.renderPrompt(build(part)))).length;
  async function longestFit(): Promise<[chars: number, tokens: number]> {
    let kept = firstChars(text, budget * CHARS_PER_TOKEN);
    let tokens = await measure(kept);
    if (tokens <= budget && kept !== text) {
      kept = text;
      tokens = await measure(text);
    }
    while (tokens > budget) {
      const fitting = (await tokenizer.encodeOnce(kept)).slice(0, budget - tokens);
      // Tokens can merge otherwise at the cut, so the result is measured again.
      kept = firstChars(kept, Math.min(kept.length - 1, (await tokenizer.decode(fitting)).length));
      tokens = await measure(kept);
      if (!kept) throw new NoRoomError(tokens);
    }
    return [kept.length, tokens];
  }
  const purpose = `fit ${budget} ${tokenizer.renderPrompt(build("{text}"))}`;
  const [chars = 0, tokens = 0] = await tokenizer.remember(purpose, text, longestFit);
  return { messages: build(text.slice(0, chars)), tokens, chars };
}
