// Checkpoints of known shapes with random weights, and rows of random tokens for them.
import { existsSync } from "node:fs";
import { copyFile, link, mkdir, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { omit, range } from "es-toolkit";
import { remove, writeDurably } from "../src/support/files/durable.js";
import { digest } from "../src/support/files/hash.js";
import { jsonText } from "../src/support/json.js";
import { packageFolder } from "../src/support/places.js";
import { draw } from "../src/support/random.js";
import { runScript } from "./peer.js";

export const SHAPES = {
  // Qwen3-8B's heads, so that a GPU picks the same attention kernels, and weights that keep activations near 1.
  tiny: {
    tokens: 640,
    config: {
      ...{
        model_type: "qwen3",
        num_hidden_layers: 4,
        hidden_size: 128,
        intermediate_size: 256,
        num_attention_heads: 4,
      },
      ...{ num_key_value_heads: 1, head_dim: 128, vocab_size: 1024, max_position_embeddings: 40_960 },
      ...{ initializer_range: 0.08, eos_token_id: 2 },
    },
  },
  "smollm2-135m": {
    tokens: 2048,
    config: {
      ...{
        model_type: "llama",
        num_hidden_layers: 30,
        hidden_size: 576,
        intermediate_size: 1536,
        num_attention_heads: 9,
      },
      ...{ num_key_value_heads: 3, vocab_size: 49_152, max_position_embeddings: 8192, tie_word_embeddings: true },
    },
  },
  "qwen3-8b": {
    tokens: 16_384,
    config: {
      ...{
        model_type: "qwen3",
        num_hidden_layers: 36,
        hidden_size: 4096,
        intermediate_size: 12_288,
        num_attention_heads: 32,
      },
      ...{ num_key_value_heads: 8, head_dim: 128, vocab_size: 151_936, max_position_embeddings: 40_960 },
    },
  },
};

export type Shape = keyof typeof SHAPES;

export function randomRow(name: string, tokens: number): Int32Array {
  return Int32Array.from(range(tokens), (position) => 3 + Math.floor(draw(name, position) * 1000));
}

/** Written once in `models`, since Qwen3-8B's is 16 GB. `rate` is the device's on the model's widest product. */
export async function randomModel(
  python: string,
  models: string,
  {
    shape,
    changes,
    ...machine
  }: { shape: Shape; tokens: number; device: string; precision: string; changes?: object | undefined },
): Promise<{ folder: string; rate: number }> {
  const request = { ...machine, config: { ...SHAPES[shape].config, ...changes } };
  const folder = join(models, `${shape}-${digest(request).slice(0, 12)}`);
  // Written last, so that a model left unfinished is made again.
  const record = `${folder}.json`;
  if (!existsSync(record) || !existsSync(folder)) {
    const { rate } = await runScript<{ rate: number }>(python, "machine.py", { ...request, model: folder });
    for (const file of ["tokenizer.json", "tokenizer_config.json"]) {
      await copyFile(join(packageFolder, "tests", "vectors", "qwen3-ttt", file), join(folder, file));
    }
    await writeDurably(record, jsonText({ rate }));
  }
  return { folder, rate: JSON.parse(await readFile(record, "utf8")).rate };
}

/** Types whose layers have Llama's tensors. They pass over Qwen3's extra norms. */
const RETYPED = {
  mistral: { architectures: ["MistralForCausalLM"], sliding_window: null },
  // Its default is 1, which would leave the scores of attention unscaled.
  granite: { architectures: ["GraniteForCausalLM"], attention_multiplier: 0.1 },
};

export type OtherType = keyof typeof RETYPED;

/** A model of another type, whose files are hard links to those of the model in `source`. */
export async function retyped(source: string, type: OtherType): Promise<string> {
  const folder = `${source}-${type}`;
  await remove(folder);
  await mkdir(folder);
  for (const file of await readdir(source))
    if (file !== "config.json") await link(join(source, file), join(folder, file));
  const config = JSON.parse(await readFile(join(source, "config.json"), "utf8"));
  const kept = omit(config, ["layer_types", "max_window_layers", "use_sliding_window"]);
  await writeDurably(join(folder, "config.json"), jsonText({ ...kept, model_type: type, ...RETYPED[type] }));
  return folder;
}
