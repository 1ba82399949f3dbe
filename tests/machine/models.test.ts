import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { readArchitecture } from "../../src/engines/in-process/architecture.js";
import { writeOnnx } from "../../src/engines/onnx/write.js";
import { openInferenceEngine } from "../../src/engines/open.js";
import { engineSettings } from "../../src/engines/settings.js";
import { InputError } from "../../src/support/errors.js";
import { sharedEngine, tfjsEngine } from "../helpers/engine.js";
import { scratch, write } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { notingJob } from "./stubs.js";

const YARN = { rope_type: "yarn", factor: 4, original_max_position_embeddings: 32_768 };
const LLAMA_3_2 = { rope_type: "llama3", factor: 32, original_max_position_embeddings: 8192 };

test.each([
  ["Llama 3.2", { max_position_embeddings: 131_072, rope_scaling: LLAMA_3_2 }, 131_072],
  ["Llama 3.2 saved again", { max_position_embeddings: 131_072, rope_parameters: LLAMA_3_2 }, 131_072],
  ["YaRN", { max_position_embeddings: 40_960, rope_scaling: YARN }, 131_072],
  ["YaRN as `type`", { rope_scaling: { ...YARN, rope_type: undefined, type: "yarn" } }, 131_072],
  ["YaRN beside an empty block", { rope_scaling: YARN, rope_parameters: {} }, 131_072],
  ["two blocks that agree", { rope_scaling: YARN, rope_parameters: { ...YARN, rope_theta: 50_000 } }, 131_072],
])("the context of %s", async (_, config, context) => {
  expect((await readModelConfig(tinyModel({ config }))).context).toBe(context);
});

test.each([
  { rope_scaling: YARN, rope_parameters: { rope_type: "default", rope_theta: 1e6 } },
  { rope_scaling: YARN, rope_parameters: { ...YARN, rope_theta: 1e6 } },
])("every engine refuses two RoPE blocks that differ: %j", async (blocks) => {
  const folder = tinyModel({ config: { ...blocks, rope_theta: undefined } });
  for (const read of [readModelConfig, readArchitecture]) {
    await expect(read(folder)).rejects.toThrow(/both rope_scaling and rope_parameters.*Move the keys/);
  }
});

test.each([
  { rope_parameters: { ...YARN, original_max_position_embeddings: 64, rope_theta: 300 }, rope_scaling: null },
  { rope_scaling: { ...YARN, original_max_position_embeddings: 64, factor: null } },
  { rope_scaling: YARN, original_max_position_embeddings: 64 },
])("tfjs reads %j as transformers does", async (config) => {
  const [folder, scores] = [tinyModel({ config }), []];
  for (const engine of [await sharedEngine(), await tfjsEngine()]) {
    await engine.load(folder);
    scores.push(...(await engine.score([{ tokens: Int32Array.from({ length: 60 }, (_, at) => 7 * at) }])));
    await engine.close();
  }
  expect(Math.max(...scores[0].map((own, at) => Math.abs(own - scores[1][at])))).toBeLessThan(2e-4);
});

async function onnxOn(device, job = notingJob()) {
  const [engine, folder] = [await openInferenceEngine(engineSettings.parse({ kind: "onnx", device }), job), scratch()];
  onTestFinished(() => engine.close());
  await writeOnnx(tinyModel(), folder, job);
  return { engine, folder };
}

test("a missing CUDA provider isn't blamed on the export, though a damaged graph is", async () => {
  const { engine, folder } = await onnxOn("cuda");
  const error = await engine.load(folder).catch((thrown) => thrown);
  expect(error.message).toMatch(/CUDA provider doesn't start.*CUDA 12.*shared library/s);
  expect([error instanceof InputError, error.message.includes("export it again")]).toEqual([false, false]);
  write(join(folder, "model.onnx"), "not a graph");
  await expect((await onnxOn("cpu")).engine.load(folder)).rejects.toThrow(/export it again/);
});

test("onnx says so when it leaves a Slurm job's GPU idle", async () => {
  vi.stubEnv("SLURM_GPUS_ON_NODE", "1");
  const job = notingJob();
  await onnxOn("auto", job);
  expect(job.warnings).toEqual([expect.stringContaining("only if engine.device is cuda")]);
});
