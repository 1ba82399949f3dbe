// Models that aren't Llama-shaped, as a recipe meets them. kernel/tests/test_models.py has their arithmetic.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test, vi } from "vitest";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { Kernel } from "../../src/engines/torch/kernel.js";
import { exportModel, plan, run } from "../../src/index.js";
import { finish, follow, sharedEngine, TWO_PROCESSES } from "../helpers/engine.js";
import { json, scratch } from "../helpers/files.js";
import { oracle } from "../helpers/oracle.js";
import { largestGap, readTensors } from "../helpers/safetensors.js";
import { tinyModel, withConfig } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

// Each has the tiny model's tokenizer.
const models = Object.fromEntries(["gpt2", "lfm2", "qwen2_moe"].map((type) => [type, tinyModel()]));
const filings = tinyFilings([2015, 2016], 8);
const tokens = Array.from({ length: 30 }, (_, at) => 3 + 7 * at);

beforeAll(async () => {
  for (const folder of Object.values(models)) rmSync(join(folder, "model.safetensors"));
  await oracle("tiny_checkpoints", models);
});

const weights = (folder) => readTensors(join(folder, "model.safetensors"));
const changed = (a, b) => Object.keys(b).filter((name) => !a[name] || largestGap(a[name].values, b[name].values) > 0);

test("chains hand on what they train, in checkpoints and adapters that transformers and PEFT score as we do", async () => {
  const chains = [
    ["gpt2", { period: 2016, method: "ridge", layers: [2] }, ["transformer.h.2.mlp.c_proj"]],
    [
      "lfm2",
      ttt(2016, { layers: [1] }),
      ["w2", "ttt_conv", "ttt_proj"].map((own) => `model.layers.1.feed_forward.${own}`),
    ],
    [
      "qwen2_moe",
      ttt(2016, { layers: undefined, projection: false }),
      ["down_proj", "ttt_conv"].map((own) => `model.layers.0.mlp.shared_expert.${own}`),
    ],
  ];
  const [asked, ours] = [[], []];
  for (const [type, second, trained] of chains) {
    const { file, out } = tinyRecipe({ model: models[type], filings, phases: [lora(2015), second] });
    const { result } = await finish((options) => run(file, { ...options, out }));
    const [first, last] = result.gain.phases.map(({ checkpoint }) => join(out, checkpoint));
    expect(json(first, "config.json")).toEqual(json(models[type], "config.json"));
    expect(changed(weights(first), weights(last)).sort()).toEqual(trained.map((name) => `${name}.weight`).sort());
    const engine = await sharedEngine();
    await engine.load(first);
    const [scores] = await engine.score([{ tokens: Int32Array.from(tokens) }]);
    asked.push({ folder: first, tokens }, { folder: models[type], tokens, adapter: join(first, "..", "adapter") });
    ours.push(scores, scores);
  }
  const { scores } = await oracle("stock", { scores: asked });
  for (const [place, own] of ours.entries()) expect(largestGap(own, scores[place])).toBeLessThan(2e-4);
});

test("names pick modules as in PEFT", async () => {
  const phases = [lora(2015, { modules: ["c_proj"] }), lora(2016, { modules: ["mlp.c_proj", "c_attn"], layers: [1] })];
  const { result } = await finish((options) => plan(tinyRecipe({ model: models.gpt2, filings, phases }).file, options));
  expect(result.phases.map(({ training }) => training.identity.setup.lora.modules)).toEqual([
    ["attn.c_proj", "mlp.c_proj"],
    ["attn.c_attn", "mlp.c_proj"],
  ]);
});

test("a model's shape is asked for once, and never for a Llama-shaped one", async () => {
  const { layers, hidden, context, tied } = await readModelConfig(models.gpt2);
  expect({ layers, hidden, context, tied }).toEqual({ layers: 4, hidden: 32, context: 256, tied: true });
  const start = vi.spyOn(Kernel, "start");
  await readModelConfig(withConfig(models.gpt2, { dtype: "bfloat16" }));
  await readModelConfig(tinyModel());
  expect(start).not.toHaveBeenCalled();
  start.mockRestore();
});

test.each([
  [
    "gpt2",
    { phases: [ttt(2015)] },
    /phases\[0\]\.method is ttt, which needs a gated MLP, and this gpt2 model has none/,
  ],
  ["gpt2", { phases: [lora(2015, { modules: ["q_proj"] })] }, /modules has q_proj, but .* go on attn\.c_attn, /],
  ["gpt2", { engine: { kind: "tfjs" } }, /is a "gpt2" model, but the tfjs engine takes only qwen3, qwen2 and llama/],
  ["lfm2", { phases: [{ period: 2015, method: "cartridge", positions: 8 }] }, /is cartridge, .* this lfm2 model/],
  ["lfm2", { phases: [ttt(2015, { layers: [9] })] }, /layers has 9, but the model's layers are 0 to 3/],
  ["bert", {}, /is a "bert" model, which can't be used: it is an encoder\./],
])("plan refuses %s with %j", async (type, changes, message) => {
  const model = models[type] ?? tinyModel({ config: { model_type: type } });
  const { file } = tinyRecipe({ model, filings, phases: [lora(2015)], ...changes });
  expect((await follow((options) => plan(file, options))).error.message).toMatch(message);
});

test("an ONNX export is refused by the model's type", async () => {
  const out = join(scratch(), "onnx");
  const { error } = await follow((options) => exportModel(models.gpt2, { ...options, format: "onnx", out }));
  expect(error.message).toMatch(/is a "gpt2" model, but an ONNX export takes only/);
});

test.each(Object.keys(models))("%s trains alike when it is sharded", { tags: ["long"] }, async (type) => {
  const rows = [30, 9, 17].map((length) => ({ tokens: Int32Array.from(tokens.slice(-length)), nextTokenWeight: 1 }));
  const decoding = { samples: 1, maxNewTokens: 3, temperature: 0, topP: 1, stopTokens: [], given: [] };
  const outcomes = [];
  for (const settings of [{}, TWO_PROCESSES.sharded]) {
    const [engine, folder] = [await sharedEngine(settings), scratch()];
    await engine.load(models[type]);
    await engine.beginPhase({ seed: 1, lora: null, ttt: null, tensors: "all" });
    await engine.forwardBackward(rows);
    const norm = await engine.optimStep({ rates: { default: 1e-3 }, weightDecay: 0, clip: null });
    const sampled = await engine.sample(
      rows.map(({ tokens }) => ({ tokens, seed: 0 })),
      decoding,
    );
    await engine.exportCheckpoint({ folder, dtype: "float32", link: false });
    await engine.load(folder);
    outcomes.push({ norm, sampled, scores: (await engine.score(rows))[0] });
  }
  const [alone, sharded] = outcomes;
  expect(sharded.norm / alone.norm).toBeCloseTo(1, 4);
  expect(sharded.sampled).toEqual(alone.sampled);
  expect(largestGap(sharded.scores, alone.scores)).toBeLessThan(1e-3);
});
