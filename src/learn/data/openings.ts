// The openings of a phase's texts, which stand for them where a whole one would be too long.

import { uniqBy } from "es-toolkit";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import type { Example } from "../../core/learner.js";
import { type KeptDocument, placeOf } from "../../core/memory.js";
import type { PhaseSetup } from "../../engines/contract.js";
import { at } from "../../support/lists.js";

/** An example's text, less any earlier documents that were put before it. */
export function textTokens({ rows }: Example): Int32Array {
  const { tokens, firstTarget } = at(rows, 0);
  return tokens.subarray(firstTarget - 1);
}

/** Each text's first piece. */
export function firstPieces(examples: Example[]): Example[] {
  return uniqBy(examples, ({ period, partOf }) => `${period} ${partOf}`);
}

/** The texts that have a subject and a date, with at most `most` tokens each. */
export async function documentsOf(
  examples: Example[],
  tokenizer: ChatTokenizer,
  most = Infinity,
): Promise<KeptDocument[]> {
  const documents: KeptDocument[] = [];
  for (const example of firstPieces(examples)) {
    const place = placeOf(example);
    const tokens = [...textTokens(example)].filter((id) => id !== tokenizer.endToken).slice(0, most);
    if (place) documents.push({ id: example.partOf ?? example.id, ...place, text: await tokenizer.decode(tokens) });
  }
  return documents;
}

/** The tokens that new tensors start from: for a prefix the corpus's first, over again if it is short. */
export function openingFor({ prefix, tttStart }: PhaseSetup, examples: Example[]): Int32Array | undefined {
  if (tttStart)
    return examples.map(textTokens).reduce((longest, text) => (text.length > longest.length ? text : longest));
  if (!prefix) return undefined;
  const tokens: number[] = [];
  for (let row = 0; tokens.length < prefix; row++) tokens.push(...textTokens(at(examples, row % examples.length)));
  return Int32Array.from(tokens.slice(0, prefix));
}
