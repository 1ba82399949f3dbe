// Every engine and export reads a checkpoint's tensors as transformers does.
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { exportModel } from "../../src/index.js";
import { peft, scored } from "../adapters/helpers.js";
import { finish, onnxEngine, sharedEngine } from "../helpers/engine.js";
import { json, scratch } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { largestGap } from "../helpers/safetensors.js";
import { tinyModel, UNUSUAL_LAYOUTS, withConfig } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

const tokens = Array.from({ length: 24 }, (_, place) => (place * 37) % 500);
const models = Object.entries(UNUSUAL_LAYOUTS).map(([name, options]) => [name, tinyModel(options)]);
const expected = new Map();

async function exported(source, format) {
  const out = join(scratch(), "out");
  return (await finish((options) => exportModel(source, { ...options, format, out }))).result;
}

beforeAll(async () => {
  const scores = await peft(models.map(([, base]) => ({ ask: "scores", base, tokens })));
  for (const [place, [name]] of models.entries()) expected.set(name, scores[place]);
});

describe.each(models)("%s", (name, model) => {
  test.each(["torch", "tfjs", "onnx"])("scores on %s as in transformers", async (kind) => {
    const engine = await (kind === "onnx" ? onnxEngine() : sharedEngine(kind === "tfjs" ? { kind } : {}));
    await engine.load(model);
    const [scores] = await engine.score([{ tokens: Int32Array.from(tokens) }]);
    expect(largestGap(scores, expected.get(name))).toBeLessThan(1e-4);
  });

  test("is trained, handed over and exported", async () => {
    const phases = [lora(2015, { steps: 1 }), ttt(2015, { steps: 1, train: "all" })];
    const chain = tinyRecipe({ model, phases, filings: tinyFilings([2015, 2016], 6) });
    await finishRun(chain);
    const { logprobs } = await scored(chain.out);
    expect(largestGap(logprobs, (await scored(model)).logprobs)).toBeGreaterThan(0.01);
    const whole = await scored(join(chain.out, "phases/2015-ttt/model"));
    expect(largestGap(whole.logprobs, logprobs)).toBeLessThan(1e-4);
    expect((await exported(chain.out, "onnx")).check.difference).toBeLessThan(1e-3);
  });
});

test("a merged export with its own head isn't flagged as tied, since vLLM would then drop that head", async () => {
  const flags = [];
  for (const model of [
    tinyModel({ config: { tie_word_embeddings: true } }),
    tinyModel({ tied: true, storesHead: true }),
  ])
    flags.push(json((await exported(model, "merged")).folder, "config.json").tie_word_embeddings);
  expect(flags).toEqual([false, true]);
});

test("a config that sends transformers to another file of weights is refused", async () => {
  const folder = withConfig(tinyModel(), { transformers_weights: "other.safetensors" });
  await expect(readModelConfig(folder)).rejects.toThrow(/transformers_weights/);
});
