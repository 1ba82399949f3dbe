// Where `engine.matmul: fp8` is refused.
import { expect, test, vi } from "vitest";
import { plan, resultOf, resume, run } from "../../src/index.js";
import { follow } from "../helpers/engine.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { gpu, nvidiaSmi, standIns } from "./stubs.js";

function withGpu(name, capability) {
  standIns({ "nvidia-smi": nvidiaSmi(gpu(name, "580.65.06", capability)) });
  vi.stubEnv("CUDA_VISIBLE_DEVICES", undefined);
}

function planned({ engine = {}, ...more } = {}) {
  return resultOf(plan(tinyRecipe({ phases: [lora(2015)], engine: { matmul: "fp8", ...engine }, ...more }).file));
}

test("an A100 is refused, unless the plan is for the CPU or for another GPU", async () => {
  withGpu("NVIDIA A100", "8.0");
  await expect(planned()).rejects.toThrow(/engine\.matmul is fp8, but NVIDIA A100 .* needs compute capability 8\.9/);
  expect((await planned({ engine: { device: "cpu" } })).device.kind).toBe("cpu");
  expect((await planned({ engine: { gpuMemory: 80 } })).device.kind).toBe("gpu");
});

test("an L40 has it", async () => {
  withGpu("NVIDIA L40", "8.9");
  expect((await planned()).device.kind).toBe("gpu");
});

test.each([
  ["another engine", () => ({ engine: { kind: "tfjs" } }), "the tfjs engine has no FP8"],
  ["a 4-bit base", () => ({ quantization: "nf4" }), "a 4-bit base"],
  ["sharding", () => ({ engine: { processes: 2, sharding: "on" } }), "this run's weights are sharded"],
  [
    "a phase that is sharded by default",
    () => ({ engine: { processes: 2 }, phases: [lora(2015), ttt(2016, { train: "all" })] }),
    "this run's weights are sharded",
  ],
  [
    "transformers' own layers",
    () => ({ model: tinyModel({ type: "granite" }) }),
    "a granite model runs in transformers",
  ],
])("it is refused with %s", async (_, changes, reason) => {
  await expect(planned(changes())).rejects.toThrow(`engine.matmul is fp8, but ${reason}`);
});

test("replicas may use it", async () => {
  expect((await planned({ engine: { processes: 2 } })).device.processes).toBe(2);
});

test("a resumed run that keeps its plan is checked too", async () => {
  const { file, out } = tinyRecipe({ phases: [lora(2015)] });
  await follow((options) => run(file, { ...options, out }), { onEvent: ({ type }, stop) => type === "plan" && stop() });
  withGpu("NVIDIA A100", "8.0");
  const { error, enginesOpened } = await follow((options) => resume(out, { ...options, set: ["engine.matmul=fp8"] }));
  expect([error.message, enginesOpened]).toEqual([expect.stringContaining("NVIDIA A100"), 0]);
});
