// QLoRA, against PEFT with bitsandbytes.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { exportModel, predict } from "../../src/index.js";
import { finish, sharedEngine, TWO_PROCESSES } from "../helpers/engine.js";
import { json, lines, scratch, writeLines } from "../helpers/files.js";
import { finishRun, followRun, problemsOf } from "../helpers/learning.js";
import { largestGap } from "../helpers/safetensors.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { peft, scored } from "./helpers.js";

const base = tinyModel({ type: "qwen2" });
const recipeOf = (phases, more = {}) =>
  tinyRecipe({ model: base, quantization: "nf4", phases, evaluate: { periods: [2018], controls: ["reset"] }, ...more });
const chain = recipeOf([lora(2015), lora(2016)]);
const last = join(chain.out, "phases/2016-lora");
const chances = (phase, wanted) =>
  lines(phase, "predictions.jsonl").flatMap(({ arm, pUp }) => (arm === wanted ? pUp : []));
beforeAll(() => finishRun(chain));

async function gradientNorm(tokens, settings = {}) {
  const engine = await sharedEngine(settings);
  await engine.load(join(last, "model"), { base, quantization: "nf4" });
  await engine.beginPhase(json(last, "phase.json").identity.setup);
  await engine.forwardBackward([1, 2].map(() => ({ tokens: Int32Array.from(tokens), nextTokenWeight: 0.5 })));
  return engine.optimStep({ rates: { default: 0 }, weightDecay: 0, clip: null });
}

test("scores and gradients are those of PEFT on bitsandbytes, and an export computes the same in full precision", async () => {
  const [ours, reset] = [await scored(chain.out), await scored(join(last, "reset/model"))];
  const out = join(scratch(), "merged");
  await finish((options) => exportModel(chain.out, { ...options, format: "merged", out }));
  const request = { ask: "scores", base, adapter: join(last, "adapter"), tokens: ours.tokens, quantised: true };
  const [quantised, ofReset, whole, merged, gradient] = await peft([
    request,
    { ...request, adapter: join(last, "reset/adapter") },
    { ...request, quantised: false },
    { ask: "scores", base: out, tokens: ours.tokens },
    { ...request, ask: "gradientNorm" },
  ]);
  expect(largestGap(ours.logprobs, whole)).toBeGreaterThan(0.01);
  for (const scores of [quantised, merged, (await scored(out)).logprobs])
    expect(largestGap(ours.logprobs, scores)).toBeLessThan(1e-4);
  expect(largestGap(reset.logprobs, ofReset)).toBeLessThan(1e-4);
  expect((await gradientNorm(ours.tokens)) / gradient).toBeCloseTo(1, 4);
});

test("an exported adapter keeps its 4-bit base, and is said to need merging elsewhere", async () => {
  const out = join(scratch(), "adapter");
  const { warnings } = await finish((options) => exportModel(chain.out, { ...options, format: "adapter", out }));
  expect(warnings).toMatch(/4 bits, so it must be merged/);
  expect(largestGap((await scored(out)).logprobs, (await scored(chain.out)).logprobs)).toBeLessThan(1e-4);
});

test("quantising is no gain: a phase that learns nothing equals its controls, whatever answers were stored before", async () => {
  const idle = recipeOf([lora(2015, { learningRate: 1e-12 })]);
  const phase = join(idle.out, "phases/2015-lora");
  await finishRun(idle, {}, { set: ["quantization=null"] });
  const whole = chances(phase, "stateless");
  expect((await followRun(idle)).error.message).toMatch(/would replace 1 finished phase/);
  await finishRun(idle, {}, { replace: true });
  expect(largestGap(chances(phase, "stateless"), whole)).toBeGreaterThan(1e-3);
  expect(largestGap(chances(phase, "stateless"), chances(phase, "stateful"))).toBeLessThan(1e-6);
});

test("predict asks in 4 bits, of a copied checkpoint and of a state that is only a memory", async () => {
  const fresh = writeLines(join(scratch(), "new.jsonl"), tinyFilings([2018]));
  const remembering = recipeOf([{ period: 2015, method: "icl", memoryTokens: 100 }]);
  await finishRun(remembering);
  const copy = join(scratch(), "copy");
  cpSync(join(last, "model"), copy, { recursive: true });
  for (const [source, phase] of [
    [copy, last],
    [remembering.out, join(remembering.out, "phases/2015-icl")],
  ]) {
    const { result } = await finish((options) => predict(source, [fresh], { ...options, recipe: chain.file }));
    const expected = chances(phase, "stateful").map((pUp) => expect.closeTo(pUp, 5));
    expect(result.map(({ pUp }) => pUp)).toEqual(expect.arrayContaining(expected));
  }
});

test("plan refuses what can't work in 4 bits", async () => {
  const problems = await problemsOf(recipeOf([ttt(2015), { period: 2016, method: "ridge" }]));
  expect(problems).toMatch(/method is ttt, which changes the base's own weights.*method is ridge, which changes/s);
  expect(await problemsOf(chain, ["checkpoints.handOver=merged"])).toMatch(/handOver is merged, but 4 bits/);
  expect(await problemsOf(chain, ["engine.sharding=on"])).toMatch(/sharding is on, but a 4-bit base/);
  expect(await problemsOf(chain, ["engine.kind=tfjs"])).toMatch(/quantization is nf4, which the tfjs engine/);
  expect(await problemsOf(tinyRecipe({ model: join(last, "model") }))).toMatch(/Add quantization: nf4/);
});

test("two processes, and bfloat16, give the same gradient", { tags: ["long"] }, async () => {
  const { tokens } = await scored(base);
  const expected = await gradientNorm(tokens);
  expect((await gradientNorm(tokens, TWO_PROCESSES.replicated)) / expected).toBeCloseTo(1, 4);
  expect((await gradientNorm(tokens, { precision: "bfloat16" })) / expected).toBeCloseTo(1, 1);
});
