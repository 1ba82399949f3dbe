// plan's peak on the CPU against that of a real kernel. Wide MLPs give large activations for little arithmetic.
import { expect, test, vi } from "vitest";
import { peakOfPhase } from "../../bench/measurements/memory.js";
import { loraSetup, tttSetup } from "../../bench/measurements/steps.js";
import { randomModel, randomRow } from "../../bench/random-model.js";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { engineSettings } from "../../src/engines/settings.js";
import { ensurePython } from "../../src/engines/torch/python.js";
import { quietJob } from "../helpers/engine.js";
import { scratch } from "../helpers/files.js";

const WIDE = { hidden_size: 64, intermediate_size: 3072, n_inner: 3072, head_dim: 16, max_position_embeddings: 4096 };
const CASES = [
  ["TTT in the kernel's own layer", { model_type: "llama", vocab_size: 30_000 }, tttSetup, "float32", 3000],
  ["GPT-2, whose activation keeps more", { model_type: "gpt2" }, loraSetup, "bfloat16", 4096],
  ["Bloom, which keeps a score for each pair of tokens", { model_type: "bloom" }, loraSetup, "float32", 2500],
];

test.each(CASES)("the plan is within 15% for %s", { tags: ["long"] }, async (_, config, setupOf, precision, tokens) => {
  const [models, changes] = [scratch(), { ...WIDE, ...config }];
  const request = { shape: "tiny", tokens: 8, device: "cpu", precision, changes };
  const { folder } = await randomModel(await ensurePython(quietJob()), models, request);
  // The peak that is measured must be that of a new interpreter, and not a fork's.
  vi.stubEnv("GAINCHAIN_TEST_FORK", "");
  const setting = {
    ...{ folder, scratch: models, model: await readModelConfig(folder), row: randomRow("memory", tokens) },
    ...{ engine: engineSettings.parse({ device: "cpu", precision }), info: { device: "cpu", precision } },
  };
  const { predictedBytes, peakBytes } = await peakOfPhase(setting, setupOf(setting), 1);
  console.info("Planned and real:", predictedBytes, peakBytes);
  // So that the tensors count, and not only the libraries.
  expect(peakBytes).toBeGreaterThan(1.2e9);
  expect(Math.abs(predictedBytes / peakBytes - 1)).toBeLessThan(0.15);
});
