// Turns all open replies' new tokens into text with one call of the tokenizer for each decoding step.

import { setImmediate } from "node:timers/promises";
import type { TextTokenizer } from "../core/chat/tokenizer.js";
import { at } from "../support/lists.js";

/** A call hands its work to another thread, which takes far longer than decoding a token or two. */
export class Detokenizer {
  private waiting?: { lists: number[][]; texts: Promise<string[]> } | undefined;

  constructor(private readonly tokenizer: TextTokenizer) {}

  /** Waits for the others that are asked for in this turn of the event loop. */
  async decode(tokens: number[]): Promise<string> {
    if (!this.waiting) {
      const lists: number[][] = [];
      this.waiting = { lists, texts: this.decodeSoon(lists) };
    }
    const { lists, texts } = this.waiting;
    const place = lists.push(tokens) - 1;
    return at(await texts, place);
  }

  private async decodeSoon(lists: number[][]): Promise<string[]> {
    await setImmediate();
    this.waiting = undefined;
    return this.tokenizer.decodeBatch(lists);
  }
}
