import { availableParallelism } from "node:os";
import { mapValues, range } from "es-toolkit";
import pLimit from "p-limit";
import { type ModelConfig, readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { adaptablePaths } from "../../src/engines/checkpoint/model-shape.js";
import { type Comparison, withExactEngine, withSubject } from "../checks/comparison.js";
import { tinyModel, withKernels } from "../checks/models.js";
import { checkTraining } from "../checks/training.js";
import type { Part, Recorder } from "../runner/part.js";

/** Each is laid over the tiny model's config, and takes a path of its own through the kernel. */
const ARCHITECTURES = {
  Mistral: { model_type: "mistral", sliding_window: 200 },
  "Gemma 2": { model_type: "gemma2", sliding_window: 200, attn_logit_softcapping: 5.5 },
  "Gemma 3": {
    model_type: "gemma3_text",
    sliding_window: 200,
    layer_types: ["sliding_attention", "full_attention", "sliding_attention", "full_attention"],
  },
  "Phi-3": { model_type: "phi3", pad_token_id: 0 },
  "GPT-2": { model_type: "gpt2", max_position_embeddings: 8192 },
  // Every token goes to every expert, since rounding would otherwise send a few elsewhere.
  Mixtral: { model_type: "mixtral", num_local_experts: 2, num_experts_per_tok: 2 },
  Falcon: { model_type: "falcon", multi_query: true, head_dim: undefined },
};

async function checkLora(comparison: Comparison, record: Recorder, folder: string, model: ModelConfig): Promise<void> {
  record.figure("pass", model.pass);
  const layers = range(model.layers);
  const lora = { rank: 8, alpha: 16, layers, modules: adaptablePaths(model, layers) };
  await checkTraining(comparison, record, { seed: 1, lora, ttt: null, tensors: [] }, folder);
}

export const general: Part = {
  name: "general",
  about: "other architectures in bfloat16 with the kernels on, against float32 on the CPU",
  async run(place, whole) {
    // Writing a model and describing it each start a Python, so the models are prepared side by side.
    const limit = pLimit(availableParallelism());
    const prepared = mapValues(ARCHITECTURES, (changes) =>
      limit(async () => {
        const folder = await tinyModel(place, changes);
        return { folder, model: await readModelConfig(folder) };
      }),
    );
    // A failure is reported by its model's section.
    for (const preparing of Object.values(prepared)) preparing.catch(() => {});
    await withExactEngine((exact) =>
      withSubject({ precision: "bfloat16", ...withKernels(place) }, { exact, place }, whole, async (comparison) => {
        for (const [name, preparing] of Object.entries(prepared)) {
          await whole.section(name, async (record) => {
            const { folder, model } = await preparing;
            await checkLora(comparison, record, folder, model);
          });
        }
      }),
    );
  },
};
