// What a LoRA phase of Qwen3-8B stores as an adapter: its real tensors, written without the base.
import { mkdtemp, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ADAPTER_WEIGHTS_FILE } from "../../src/engines/checkpoint/files.js";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { adaptedModules } from "../../src/engines/checkpoint/model-shape.js";
import { sizeOf, writeSafetensors } from "../../src/engines/in-process/safetensors.js";
import { remove } from "../../src/support/files/durable.js";
import { jsonText } from "../../src/support/json.js";
import { SHAPES } from "../random-model.js";
import type { Measurement, Setting } from "../setting.js";
import { loraSetup } from "./steps.js";

export async function* adapterSize(setting: Setting): AsyncGenerator<Measurement> {
  const folder = await mkdtemp(join(setting.scratch, "adapter-"));
  await writeFile(join(folder, "config.json"), jsonText(SHAPES["qwen3-8b"].config));
  const model = await readModelConfig(folder);
  const { lora } = loraSetup({ ...setting, model });
  if (!lora) throw new Error("A LoRA phase has adapters.");
  const tensors = adaptedModules(model, lora).flatMap(({ name, inputs, outputs }) =>
    Object.entries({ lora_A: [lora.rank, inputs], lora_B: [outputs, lora.rank] }).map(([half, shape]) => ({
      name: `base_model.model.${name}.${half}.weight`,
      shape,
      values: async () => new Float32Array(sizeOf(shape)),
    })),
  );
  const file = join(folder, ADAPTER_WEIGHTS_FILE);
  const startedAt = performance.now();
  await writeSafetensors(file, tensors, "float32");
  const seconds = (performance.now() - startedAt) / 1000;
  const { size: diskBytes } = await stat(file);
  await remove(folder);
  yield { work: `Qwen3-8B's adapter of rank ${lora.rank}`, who: "gainchain", seconds, tokens: 0, diskBytes };
}
