import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit";
import { expect, test, vi } from "vitest";
import { generate } from "../../src/core/generate/generate.js";
import { OutOfMemoryError } from "../../src/engines/contract.js";
import { packageFolder } from "../../src/support/places.js";
import { quietJob } from "../helpers/engine.js";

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

const engineOf = () => ({
  info: { processes: 1 },
  sample: vi.fn(learnedPositions),
  positionLimit: async () => CONTEXT,
  reduceMemory: vi.fn(async () => "smaller micro-batches"),
});
const promptsOf = (lengths) => lengths.map((length, seed) => ({ tokens: new Int32Array(length), seed }));
const PARAMS = { maxNewTokens: 4, given: [[1, 2, 3], [1]] };
const ask = (lengths) => generate({ engine: engineOf(), job: quietJob() }, promptsOf(lengths), PARAMS);

test("each prompt's samples end where its own context does", async () => {
  const results = await ask([2, 10, 7, 9]);
  expect(results.map(({ samples }) => samples[0])).toEqual([[2, 2, 2, 2], [10], [7, 7, 7, 7], [9, 9]]);
  expect(results.map(({ given }) => given[0])).toEqual([-3, -Infinity, -3, -Infinity]);
  expect(results.map(({ given }) => given[1])).toEqual([-1, -1, -1, -1]);
  await expect(ask([11])).rejects.toThrow("A prompt has 11 tokens, but the model's context is 10.");
});

test("a call that runs out of memory is made again, and counted once", async () => {
  const engine = engineOf();
  const onCost = vi.fn();
  engine.sample.mockRejectedValueOnce(new OutOfMemoryError("full"));
  await generate({ engine, job: quietJob(), onCost }, promptsOf([2, 3]), PARAMS);
  expect(engine.reduceMemory).toHaveBeenCalledOnce();
  expect(onCost.mock.calls).toEqual([[{ promptTokens: 5, completionTokens: 8, deviceSeconds: expect.any(Number) }]]);
});

test("only core/generate asks an engine to sample or decode", () => {
  const source = join(packageFolder, "src");
  const asksEngine = /\.sample\s*\(|\bserving\??\s*\.decode\b/;
  const callers = readdirSync(source, { recursive: true, encoding: "utf8" }).filter(
    (file) =>
      /\.tsx?$/.test(file) && !file.startsWith("engines/") && asksEngine.test(readFileSync(join(source, file), "utf8")),
  );
  expect(callers.sort()).toEqual(["core/generate/generate.ts", "core/generate/streaming.ts"]);
});
