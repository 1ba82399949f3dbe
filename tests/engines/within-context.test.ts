import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { withinContext } from "../../src/engines/within-context.js";

const CONTEXT = 10;

/** Fails past its last position, as GPT-2 does. A sample repeats its prompt's length, and a score is minus its own. */
async function learnedPositions(prompts, { maxNewTokens, given }) {
  const longest = Math.max(maxNewTokens, ...given.map(({ length }) => length));
  return prompts.map(({ tokens }) => {
    if (tokens.length + longest - 1 > CONTEXT) throw new RangeError("index out of range");
    const samples = [range(maxNewTokens).map(() => tokens.length)];
    return { samples, given: Float64Array.from(given, ({ length }) => -length) };
  });
}

const ask = (lengths) =>
  withinContext(learnedPositions, CONTEXT)(
    lengths.map((length) => ({ tokens: new Int32Array(length), seed: 0 })),
    { maxNewTokens: 4, given: [[1, 2, 3], [1]] },
  );

test("each prompt's samples end where its own context does", async () => {
  const results = await ask([2, 10, 7, 9]);
  expect(results.map(({ samples }) => samples[0])).toEqual([[2, 2, 2, 2], [10], [7, 7, 7, 7], [9, 9]]);
  expect(results.map(({ given }) => given[0])).toEqual([-3, -Infinity, -3, -Infinity]);
  expect(results.map(({ given }) => given[1])).toEqual([-1, -1, -1, -1]);
  await expect(ask([11])).rejects.toThrow("A prompt has 11 tokens, but the model's context is 10.");
});
