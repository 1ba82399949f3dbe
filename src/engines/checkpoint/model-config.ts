// What the controller needs to know of a checkpoint, from its config.json and without its weights.
import { join } from "node:path";
import { isEqual } from "es-toolkit";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { readJson } from "../../support/files/text-files.js";
import type { Job } from "../../support/job.js";
import { listed, shown } from "../../support/words.js";
import type { Dtype, Quantization, TttConfig } from "../contract.js";
import { llamaShape, type ModelShape } from "./model-shape.js";
import { prefixPositions } from "./state-files.js";

/** The kernel's `is_llama_shaped` has the same rule. */
const TUNED_TYPES = ["qwen3", "qwen2", "llama"];

export interface ModelConfig extends ModelShape {
  type: string;
  dtype: Dtype;
  layers: number;
  /** The positions of its cartridge, which take up that much of the context. */
  prefix: number;
  ttt: TttConfig | null;
  /** Not from config.json: the caller sets it when the model will be loaded in 4 bits. */
  quantization?: Quantization | undefined;
}

const size = z.int().positive();
const dtype = z.enum(["float32", "bfloat16", "float16"]).nullish();
const ropeBlock = z.looseObject({
  rope_type: z.string().nullish(),
  type: z.string().nullish(),
  rope_theta: z.number().nullish(),
  factor: z.number().nullish(),
  original_max_position_embeddings: size.nullish(),
});
const ropeKeys = z.object({
  rope_theta: z.number().nullish(),
  original_max_position_embeddings: size.nullish(),
  rope_scaling: ropeBlock.nullish(),
  rope_parameters: ropeBlock.nullish(),
});

const shapeKeys = z.object({
  num_hidden_layers: size,
  hidden_size: size,
  intermediate_size: size,
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  vocab_size: size,
  max_position_embeddings: size,
  tie_word_embeddings: z.boolean().default(false),
});

const commonKeys = z.looseObject({
  model_type: z.string(),
  ttt_mode: z.boolean().nullish(),
  dtype,
  torch_dtype: dtype,
  text_config: z.looseObject({ dtype, torch_dtype: dtype }).nullish(),
  quantization_config: z.null({ error: "quantised models aren't supported" }).optional(),
  // transformers would load the file that this names, in place of the usual one.
  transformers_weights: z
    .enum(["model.safetensors", "model.safetensors.index.json"], {
      error: "rename that file to model.safetensors, and remove this key",
    })
    .nullish(),
});

const tttKeys = z.object({
  ttt_layers: z.array(z.int().min(0)),
  ttt_chunk: size,
  ttt_lr: z.number(),
  ttt_proj: z.boolean(),
  ttt_target: z.enum(["hidden_states", "input_embed"]),
  ttt_update_cap: z.number().positive().nullish(),
});

export function parseConfig<Output>(
  schema: z.ZodType<Output>,
  config: unknown,
  source: string,
  file = "config.json",
): Output {
  const { data, error } = schema.safeParse(config);
  if (!error) return data;
  const faults = error.issues.map((issue) => `${issue.path.join(".")}: ${issue.message}`);
  throw new InputError(`The ${file} of ${source} can't be used. ${faults.join("; ")}.`);
}

function readTtt(config: unknown, layers: number, source: string): TttConfig | null {
  const keys = parseConfig(tttKeys, config, source);
  const absent = keys.ttt_layers.find((layer) => layer >= layers);
  if (absent !== undefined) {
    throw new InputError(
      `ttt_layers in the config.json of ${source} has ${absent}, but its layers are 0 to ${layers - 1}. Remove it.`,
    );
  }
  if (keys.ttt_layers.length === 0) return null;
  return {
    layers: keys.ttt_layers.toSorted((a, b) => a - b),
    chunk: keys.ttt_chunk,
    rate: keys.ttt_lr,
    projection: keys.ttt_proj,
    target: keys.ttt_target,
    updateCap: keys.ttt_update_cap ?? null,
  };
}

/** One block with all of RoPE's keys, from wherever transformers would take each. */
export function readRope(config: unknown, source: string): z.output<typeof ropeBlock> {
  const keys = parseConfig(ropeKeys, config, source);
  const completed = ({ type, ...block }: z.output<typeof ropeBlock>) => ({
    ...block,
    rope_type: block.rope_type ?? type ?? "default",
    rope_theta: block.rope_theta ?? keys.rope_theta ?? 10_000,
    original_max_position_embeddings: keys.original_max_position_embeddings ?? block.original_max_position_embeddings,
  });
  const [first = completed({}), second = first] = [keys.rope_scaling, keys.rope_parameters].flatMap((block) =>
    block && Object.keys(block).length > 0 ? completed(block) : [],
  );
  if (isEqual(first, second)) return first;
  throw new InputError(
    `The config.json of ${source} has both rope_scaling and rope_parameters, and they differ. transformers would ` +
      "drop rope_parameters, and its rope_theta with it. Move the keys of rope_scaling into rope_parameters.",
  );
}

function tunedShape(config: CommonKeys, source: string): ModelShape {
  const keys = parseConfig(shapeKeys, config, source);
  const headWidth = keys.head_dim ?? keys.hidden_size / keys.num_attention_heads;
  const rope = readRope(config, source);
  // YaRN is added to a config whose length is left as it was. Other kinds, such as Llama 3's, state the new length.
  const stretched = rope.rope_type === "yarn" ? (rope.factor ?? 0) * (rope.original_max_position_embeddings ?? 0) : 0;
  return llamaShape(keys.num_hidden_layers, {
    tunedLayer: { headNorms: config.model_type === "qwen3", outputNorms: false },
    hidden: keys.hidden_size,
    intermediate: keys.intermediate_size,
    heads: keys.num_attention_heads,
    queryWidth: headWidth * keys.num_attention_heads,
    keyWidth: headWidth * (keys.num_key_value_heads ?? keys.num_attention_heads),
    vocabulary: keys.vocab_size,
    tied: keys.tie_word_embeddings,
    context: Math.max(keys.max_position_embeddings, Math.floor(stretched)),
  });
}

type CommonKeys = z.output<typeof commonKeys>;

const readKeys = async (folder: string, source: string): Promise<CommonKeys> =>
  parseConfig(commonKeys, await readJson(join(folder, "config.json")), source);
const isTuned = (keys: CommonKeys): boolean => TUNED_TYPES.includes(keys.model_type) && !keys.use_sliding_window;

async function describedShape(folder: string, keys: CommonKeys, source: string, job: Job): Promise<ModelShape> {
  const { describeModel } = await import("../torch/describe.js");
  return describeModel(folder, keys, job).catch((error) => {
    if (!(error instanceof InputError)) throw error;
    const refusal = `${source} is a ${shown(keys.model_type)} model, which can't be used: ${error.message}.`;
    throw new InputError(`${refusal} Choose a causal language model that transformers ships.`);
  });
}

/** Needs no Python. `user` is what computes only Llama-shaped models, such as "the tfjs engine". */
export async function checkIsLlamaShaped(folder: string, user: string, source = folder): Promise<void> {
  const keys = await readKeys(folder, source);
  if (isTuned(keys)) return;
  const kind = `${shown(keys.model_type)} model${TUNED_TYPES.includes(keys.model_type) ? " with a sliding window" : ""}`;
  throw new InputError(
    `${source} is a ${kind}, but ${user} takes only ${listed(TUNED_TYPES)}, with full attention. Use it on the torch engine.`,
  );
}

/** `source` is the model's name in messages. `job` hears of it if Python must first be set up. */
export async function readModelConfig(
  folder: string,
  source = folder,
  job: Job = { emit() {}, signal: new AbortController().signal },
): Promise<ModelConfig> {
  const keys = await readKeys(folder, source);
  const shape = isTuned(keys) ? tunedShape(keys, source) : await describedShape(folder, keys, source, job);
  const layers = shape.layerShapes.length;
  return {
    ...shape,
    type: keys.model_type,
    dtype: keys.dtype ?? keys.torch_dtype ?? keys.text_config?.dtype ?? keys.text_config?.torch_dtype ?? "float32",
    layers,
    prefix: await prefixPositions(folder),
    ttt: keys.ttt_mode ? readTtt(keys, layers, source) : null,
  };
}

/** The parent's config with only `ttt_*` and the dtype changed. Saved by transformers 5, it would be misread by 4. */
export function childConfig(parent: Record<string, unknown>, ttt: TttConfig | null, stored: Dtype): object {
  const config = Object.fromEntries(Object.entries(parent).filter(([key]) => !key.startsWith("ttt_")));
  const dtypeKeys = ["dtype", "torch_dtype"].filter((key) => key in parent);
  for (const key of dtypeKeys.length > 0 ? dtypeKeys : ["torch_dtype"]) config[key] = stored;
  if (!ttt) return config;
  return {
    ...config,
    ttt_mode: true,
    ttt_layers: ttt.layers,
    ttt_chunk: ttt.chunk,
    ttt_lr: ttt.rate,
    ttt_proj: ttt.projection,
    ttt_target: ttt.target,
    ...(ttt.updateCap !== null && { ttt_update_cap: ttt.updateCap }),
  };
}

/** The name of the weight that ends a layer's MLP. `checkLayersHave` reports a layer that has none. */
export function downProjectionOf({ layerShapes }: ModelConfig, layer: number): string {
  const { name, output } = layerShapes[layer] ?? {};
  return `${name}.${output?.path}.weight`;
}
