// Runs of consecutive words (shingles), by which one text is seen to copy another.

import type { Span } from "../../../core/chat/tokenizer.js";
import { RUN_WORDS } from "../../../gain/prediction.js";
import { at } from "../../../support/lists.js";

/** Punctuation is no part of a word, but a figure such as 1,234.5 is one word. */
const WORD = /[\p{L}\p{M}\p{N}]+(?:[.,]\p{N}+)*/gu;
const SHARD_BITS = 14;
const MAX_LOAD = 0.8;
const GROWTH = 1.5;

/** A text's words, and a hash in two independent halves of the run that begins at each word but the last few. */
interface WordRuns {
  text: string;
  wordStarts: number[];
  high: Uint32Array;
  low: Uint32Array;
}

function mix(hash: number, value: number, multiplier: number): number {
  const product = Math.imul(hash ^ value, multiplier);
  return product ^ (product >>> 15);
}

function runHashes(words: string[], multiplier: number): Uint32Array {
  const wordHashes = words.map((word) => {
    let hash = multiplier;
    for (let unit = 0; unit < word.length; unit++) hash = mix(hash, word.charCodeAt(unit), multiplier);
    return hash;
  });
  return new Uint32Array(Math.max(0, words.length - RUN_WORDS + 1)).map((_, first) => {
    let hash = 0;
    for (let word = first; word < first + RUN_WORDS; word++) hash = mix(hash, at(wordHashes, word), multiplier);
    return hash;
  });
}

export function wordRunsOf(text: string): WordRuns {
  const wordStarts: number[] = [];
  const words: string[] = [];
  for (const match of text.matchAll(WORD)) {
    wordStarts.push(match.index);
    words.push(match[0].toLowerCase());
  }
  return { text, wordStarts, high: runHashes(words, 0x85ebca6b), low: runHashes(words, 0xc2b2ae35) };
}

/** With linear probing: the slot that holds `key`, or else the empty one where it belongs. */
function slotOf(slots: Uint32Array, key: number): number {
  let slot = key % slots.length;
  while (slots[slot] !== 0 && slots[slot] !== key) slot = (slot + 1) % slots.length;
  return slot;
}

function grown(slots: Uint32Array): Uint32Array {
  const larger = new Uint32Array(Math.ceil(slots.length * GROWTH));
  for (const key of slots) if (key !== 0) larger[slotOf(larger, key)] = key;
  return larger;
}

/**
 * A hash set of runs, in 5 to 8 bytes each: a `Set` takes several times that, and holds only 2^24. The high half of a
 * hash picks the shard, so only the low half is stored, and never as 0, which marks an empty slot.
 */
export class RunSet {
  private readonly shards = new Map<number, { slots: Uint32Array; size: number }>();

  has({ high, low }: WordRuns, run: number): boolean {
    const slots = this.shards.get(at(high, run) >>> (32 - SHARD_BITS))?.slots;
    return slots !== undefined && slots[slotOf(slots, at(low, run) || 1)] !== 0;
  }

  add({ high, low }: WordRuns, run: number): void {
    const index = at(high, run) >>> (32 - SHARD_BITS);
    const shard = this.shards.get(index) ?? { slots: new Uint32Array(8), size: 0 };
    const key = at(low, run) || 1;
    const slot = slotOf(shard.slots, key);
    if (shard.slots[slot] === key) return;
    shard.slots[slot] = key;
    if (++shard.size > MAX_LOAD * shard.slots.length) shard.slots = grown(shard.slots);
    this.shards.set(index, shard);
  }
}

/** The characters of the words in copied runs, in order. Punctuation goes with the word before it. */
export function copiedSpans({ text, wordStarts, low }: WordRuns, isCopied: (run: number) => boolean): Span[] {
  const wordSpans: Span[] = [];
  for (let run = 0; run < low.length; run++) {
    if (!isCopied(run)) continue;
    const last = wordSpans.at(-1);
    if (last && run <= last[1]) last[1] = run + RUN_WORDS;
    else wordSpans.push([run, run + RUN_WORDS]);
  }
  return wordSpans.map(([first, next]) => {
    const start = first === 0 ? 0 : at(wordStarts, first);
    if (next === wordStarts.length) return [start, text.length];
    // The space before a word is part of that word's token.
    return [start, start + text.slice(start, wordStarts[next]).trimEnd().length];
  });
}
