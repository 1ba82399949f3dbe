// Adapter checkpoints of models that store their tensors otherwise than they hold them.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exportModel } from "../../src/index.js";
import { finish } from "../helpers/engine.js";
import { scratch } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { oracle } from "../helpers/oracle.js";
import { largestGap } from "../helpers/safetensors.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { peft, scored } from "./helpers.js";

test("with Conv1D, in 4 bits too, and with experts, PEFT and a merged export give our scores", {
  tags: ["long"],
  timeout: 900_000,
}, async () => {
  const models = { gpt2: tinyModel(), qwen2_moe: tinyModel() };
  for (const folder of Object.values(models)) rmSync(join(folder, "model.safetensors"));
  await oracle("tiny_checkpoints", models);
  const chains = [
    {
      model: models.gpt2,
      phases: [lora(2015), { period: 2016, method: "ridge" }, lora(2016, { rank: 3, layers: [1] })],
    },
    { model: models.gpt2, phases: [lora(2015), lora(2016)], quantization: "nf4" },
    { model: models.qwen2_moe, phases: [lora(2015), ttt(2016, { layers: undefined })] },
  ];
  const [ours, requests] = [[], []];
  for (const own of chains) {
    const chain = tinyRecipe({ ...own, filings: tinyFilings([2015, 2016], 8), checkpoints: { handOver: "adapter" } });
    const { result } = await finishRun(chain);
    const out = join(scratch(), "merged");
    await finish((options) => exportModel(chain.out, { ...options, format: "merged", fastWeights: false, out }));
    const { tokens, logprobs } = await scored(chain.out, { fastWeights: false });
    const adapter = join(chain.out, "phases", result.gain.phases.at(-1).name, "adapter");
    requests.push({ base: own.model, adapter, tokens, quantised: "quantization" in own }, { base: out, tokens });
    ours.push(logprobs, logprobs);
  }
  const phases = [lora(2015), lora(2016, { rank: 3, layers: [1] })];
  const joined = tinyRecipe({ model: models.gpt2, phases, filings: tinyFilings([2015, 2016], 8) });
  await finishRun(joined);
  const adapter = join(scratch(), "adapter");
  await finish((options) => exportModel(joined.out, { ...options, format: "adapter", out: adapter }));
  const { tokens, logprobs } = await scored(joined.out);
  requests.push({ base: models.gpt2, adapter, tokens });
  ours.push(logprobs);
  const theirs = await peft(requests.map((request) => ({ ask: "scores", ...request })));
  expect(theirs.map((scores, place) => largestGap(scores, ours[place]))).toEqual(ours.map(() => expect.closeTo(0, 3)));
});
