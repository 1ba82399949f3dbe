import { expect, test } from "vitest";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { chooseFit, RECOMPUTE_POLICY } from "../../src/engines/memory/footprint.js";
import { engineSettings } from "../../src/engines/settings.js";
import { lora, loraSettings } from "../../src/learn/methods/lora.js";
import { ttt, tttSettings } from "../../src/learn/methods/ttt.js";
import { oracle } from "../helpers/oracle.js";
import { QWEN3_8B } from "../helpers/shapes.js";
import { tinyModel } from "../helpers/tiny-model.js";

const model = await readModelConfig(tinyModel({ config: QWEN3_8B }));
const context = { model, inherited: null, problem: expect.unreachable };
const setups = {
  lora: { seed: 1, ...lora.setup(loraSettings.parse({ method: "lora" }), context) },
  ttt: { seed: 1, ...ttt.setup(tttSettings.parse({ method: "ttt" }), context) },
};
const gpu = (gigabytes, processes = 1) => ({ kind: "gpu", bytes: gigabytes * 1e9, width: 2, processes });
const choose = (setup, row, device, settings = {}) =>
  chooseFit(model, setup, row, device, engineSettings.parse(settings));

test("the predicted peak of Qwen3-8B at 16,384 tokens is within 10% of that of a step on fake tensors", {
  tags: ["long"],
}, async () => {
  const cases = [
    [setups.lora, 80],
    [setups.lora, 40],
    [setups.ttt, 80],
  ].map(([setup, gigabytes]) => ({ setup, fit: choose(setup, 16_384, gpu(gigabytes)) }));
  const requests = cases.map(({ setup, fit }) => ({ config: QWEN3_8B, setup, tokens: 16_384, kept: fit.kept }));
  const peaks = await oracle("fake_step", requests);
  const ratios = peaks.map((peak, index) => cases[index].fit.peakBytes / peak);
  console.info("Predicted peak over traced peak:", ratios);
  expect(cases.map(({ fit }) => fit.fits)).toEqual([true, true, true]);
  expect(Math.max(...ratios.map((ratio) => Math.abs(ratio - 1)))).toBeLessThan(0.1);
});

test("less memory first costs the micro-batch, then whole layers, and then attention", () => {
  const levels = (fit) => new Set(fit.kept);
  expect(levels(choose(setups.lora, 16_384, gpu(85)))).toEqual(new Set([RECOMPUTE_POLICY.all]));
  const short = [85, 60, 40].map((gigabytes) => choose(setups.lora, 2048, gpu(gigabytes)));
  expect(short.map((fit) => fit.microBatchTokens)).toEqual([16_384, 8192, 4096]);
  expect(short.map(levels)).toEqual(short.map(() => new Set([RECOMPUTE_POLICY.all])));
  expect(levels(choose(setups.lora, 16_384, gpu(60)))).toEqual(
    new Set([RECOMPUTE_POLICY.all, RECOMPUTE_POLICY.attention]),
  );
  // The top layer is the first to be freed, so keeping it costs nothing.
  expect(new Set(choose(setups.lora, 16_384, gpu(40)).kept.slice(0, -1))).toEqual(
    new Set([RECOMPUTE_POLICY.attention, RECOMPUTE_POLICY.input]),
  );
  expect(levels(choose(setups.lora, 16_384, gpu(80), { recompute: "all" }))).toEqual(new Set([RECOMPUTE_POLICY.input]));
  expect(choose(setups.lora, 1000, gpu(24))).toMatchObject({ fits: true, microBatchTokens: 4096 });
  expect(choose(setups.lora, 16_384, gpu(24)).fits).toBe(false);
});

test("processes are replicas unless all weights train or the model outgrows a card", () => {
  const sharded = (setup, device) => choose(setup, 2048, device).sharded;
  const all = { ...setups.ttt, tensors: "all" };
  expect([sharded(setups.lora, gpu(80, 4)), sharded(setups.ttt, gpu(80, 4)), sharded(all, gpu(80))]).toEqual([
    false,
    false,
    false,
  ]);
  expect([sharded(all, gpu(80, 4)), sharded(setups.lora, gpu(24, 4))]).toEqual([true, true]);
});
