// The tfjs and onnx engines against the torch engine, in what the conformance suite's fixed values don't reach.
import { truncateSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit";
import { expect, onTestFinished, test } from "vitest";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { narrowed, widened } from "../../src/engines/in-process/safetensors.js";
import { tf } from "../../src/engines/tfjs/library.js";
import { run } from "../../src/index.js";
import { beforeCall, finish, follow, onnxEngine, sharedEngine, tfjsEngine } from "../helpers/engine.js";
import { json, lines, scratch, vectors } from "../helpers/files.js";
import { largestGap, readTensors, relativeError } from "../helpers/safetensors.js";
import { gradientsOf, step } from "../helpers/state.js";
import { tinyModel, withConfig } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

const TFJS = { kind: "tfjs" };
const tokensOf = (length) => Int32Array.from(range(length), (at) => 3 + ((at * 37 + length) % 1000));
const adapters = { rank: 2, alpha: 4, layers: [1, 2], modules: ["k_proj", "down_proj"] };

test("a tfjs chain has a torch chain's losses, and each goes on from the other's checkpoint and saved state", async () => {
  const chain = tinyRecipe({
    model: tinyModel({ type: "qwen2", sharded: true, tied: true, dtype: "bfloat16" }),
    filings: tinyFilings([2015, 2016, 2017], 10),
    phases: [lora(2015, { layers: [1, 3] }), ttt(2016, { corpus: "period", batchSize: 3, fastRate: 0.3 }), lora(2017)],
    checkpoints: { dtype: "float32" },
    evaluate: { periods: [2017], walkForward: "heldOut", lossDocuments: 1 },
  });
  const start = (out) => (options) => run(chain.file, { ...options, out });
  const [alone, mixed] = [join(scratch(), "run"), join(scratch(), "run")];
  const { steps } = await finish(start(chain.out));
  const near = steps.map(({ phase, loss, gradNorm }) => ({
    phase,
    loss: expect.closeTo(loss, 3),
    gradNorm: expect.closeTo(gradNorm, 2),
  }));
  expect((await finish(start(alone), { settings: TFJS })).steps).toMatchObject(near);

  const taken = [];
  for (const settings of [{}, TFJS, {}, TFJS]) {
    const wrap = beforeCall("optimStep", taken.length > 0 ? 2 : 1, (stop) => stop());
    taken.push(...(await follow(start(mixed), { settings, wrap })).steps);
  }
  expect([...taken, ...(await finish(start(mixed))).steps]).toMatchObject(near);

  const results = (out) => {
    const inside = (file) => join(out, "phases/2017-lora", file);
    const shapes = (file) =>
      Object.entries(readTensors(inside(file)))
        .map(([name, { shape }]) => [name, shape])
        .sort();
    return [
      json(inside("model/model.safetensors.index.json")),
      json(inside("model/config.json")),
      shapes("adapter/adapter_model.safetensors"),
      lines(inside("predictions.jsonl")).map(({ output }) => output),
    ];
  };
  expect(results(alone)).toEqual(results(chain.out));
});

test("by default a tfjs phase hands on all of a small update to a bfloat16 model", async () => {
  const chain = tinyRecipe({
    model: tinyModel({ dtype: "bfloat16" }),
    filings: tinyFilings([2015, 2016], 6),
    phases: [lora(2015, { learningRate: 1e-5 })],
    evaluate: { periods: [2016], walkForward: "heldOut" },
  });
  const { result } = await finish((options) => run(chain.file, { ...options, out: chain.out }), { settings: TFJS });
  expect(result.gain.phases[0].conversion.updateKept).toBeGreaterThan(0.99);
});

test.each(["auto", "all"])(
  "tfjs's gradients are torch's for every tensor, over blocks, chunks and a cap, with recompute %s",
  async (recompute) => {
    const folder = withConfig(join(vectors, recompute === "all" ? "llama-ttt" : "qwen3-ttt"), { ttt_update_cap: 0.5 });
    const own = await tfjsEngine({ recompute });
    onTestFinished(() => own.close());
    const [theirs, ours] = await Promise.all(
      [await sharedEngine(), own].map(async (engine) => {
        await engine.load(folder);
        await engine.beginPhase({ seed: 1, lora: adapters, ttt: (await readModelConfig(folder)).ttt, tensors: "all" });
        for (const last of [false, true]) {
          await engine.forwardBackward(
            [150, 5, 48].map((length) => ({ tokens: tokensOf(length), nextTokenWeight: 1 })),
          );
          if (!last) await engine.optimStep({ ...step(1e-3), weightDecay: 0.5 });
        }
        return gradientsOf(engine);
      }),
    );
    expect(Object.keys(ours).sort()).toEqual(Object.keys(theirs).sort());
    for (const name of Object.keys(theirs)) expect(relativeError(ours[name], theirs[name]), name).toBeLessThan(2e-3);
  },
);

test.each([
  [
    "Llama 3's scaling",
    () =>
      tinyModel({
        type: "llama",
        config: {
          rope_scaling: {
            rope_type: "llama3",
            factor: 8,
            low_freq_factor: 1,
            high_freq_factor: 4,
            original_max_position_embeddings: 128,
          },
        },
      }),
  ],
  [
    "YaRN",
    () =>
      tinyModel({
        type: "qwen2",
        dtype: "bfloat16",
        config: { rope_scaling: { type: "yarn", factor: 4, original_max_position_embeddings: 512 } },
      }),
  ],
  ["a cap on updates", () => withConfig(join(vectors, "qwen3-ttt"), { ttt_update_cap: 0.5 })],
])("tfjs and onnx score a model with %s as torch does", async (_, make) => {
  const [folder, scores] = [make(), []];
  for (const engine of [await sharedEngine(), await sharedEngine(TFJS), await onnxEngine()]) {
    await engine.load(folder);
    scores.push(...(await engine.score([{ tokens: tokensOf(90) }])));
  }
  expect(Math.max(largestGap(scores[1], scores[0]), largestGap(scores[2], scores[0]))).toBeLessThan(2e-4);
});

test("tfjs leaks no tensor, even when stopped, attends in blocks, and gives frozen weights no gradient", async () => {
  const engine = await tfjsEngine({ recompute: "all" });
  const [before, folder] = [tf.memory().numTensors, join(vectors, "qwen3-ttt")];
  await engine.load(folder);
  await engine.beginPhase({
    seed: 1,
    lora: adapters,
    ttt: (await readModelConfig(folder)).ttt,
    tensors: ["model.layers.2.mlp.ttt_conv.weight"],
  });
  const rows = [{ tokens: tokensOf(40), nextTokenWeight: 1 }];
  const decoding = { samples: 2, maxNewTokens: 4, temperature: 1, topP: 1, stopTokens: [], given: [[4, 5]] };
  function stoppedAfter(tokens) {
    const stop = new AbortController();
    return { signal: stop.signal, onProgress: (done) => done >= tokens && stop.abort() };
  }
  async function round(tokens) {
    await Promise.allSettled([engine.forwardBackward(rows, stoppedAfter(tokens))]);
    await engine.optimStep(step(0.01));
    await Promise.allSettled([engine.sample([{ tokens: tokensOf(30), seed: 1 }], decoding, stoppedAfter(tokens))]);
    await engine.score(rows);
    return tf.memory().numTensors;
  }
  expect(new Set([await round(Infinity), await round(Infinity), await round(10), await round(30)]).size).toBe(1);

  const targets = { positions: Int32Array.of(299), tokens: Int32Array.of(1), weights: Float32Array.of(1) };
  const { kernels } = await tf.profile(() => engine.forwardBackward([{ tokens: tokensOf(300), targets }]));
  const sizes = kernels.flatMap(({ outputShapes }) => outputShapes).map((shape) => shape.reduce((a, b) => a * b, 1));
  expect(Math.max(...sizes)).toBeLessThanOrEqual(4 * 128 * 300);
  // Only a gradient of the frozen down projection could be a product of its shape.
  const products = kernels
    .filter(({ name }) => name === "BatchMatMul")
    .map(({ outputShapes }) => outputShapes[0].join());
  expect([products.includes("300,80"), products.includes("32,80")]).toEqual([true, false]);
  await engine.close();
  expect(tf.memory().numTensors).toBe(before);
});

test("tfjs rounds to half precision as torch does, and refuses a file that is cut short", async () => {
  const values = Float32Array.of(1 + 2 ** -8, 1 + 3 * 2 ** -8, -(1 + 2 ** -8 + 2 ** -20), 1 + 2 ** -11);
  expect([...widened(narrowed(values, "bfloat16"), "BF16")]).toEqual([1, 1 + 2 ** -6, -(1 + 2 ** -7), 1]);
  expect([...widened(narrowed(values, "float16"), "F16")]).toEqual([1 + 2 ** -8, 1 + 3 * 2 ** -8, -(1 + 2 ** -8), 1]);
  const folder = tinyModel();
  truncateSync(join(folder, "model.safetensors"), 20_000);
  await expect((await sharedEngine(TFJS)).load(folder)).rejects.toThrow(/isn't a whole safetensors file/);
});
