// What an engine with no transformers behind it must know of Qwen3, Qwen2 and Llama.

import { join } from "node:path";
import { range } from "es-toolkit";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { readJson } from "../../support/files/text-files.js";
import {
  checkIsLlamaShaped,
  type ModelConfig,
  parseConfig,
  readModelConfig,
  readRope,
} from "../checkpoint/model-config.js";
import { CARTRIDGE_FILE, keptStateFiles } from "../checkpoint/state-files.js";
import type { TttConfig } from "../contract.js";

export const EMBEDDING = "model.embed_tokens.weight";
export const HEAD = "lm_head.weight";
export const KERNEL_WIDTH = 5;

const ropeKeys = z.object({
  rope_type: z.enum(["default", "linear", "llama3", "yarn"], {
    error: "only the torch engine has this kind of scaling",
  }),
  rope_theta: z.number(),
  factor: z.number().nullish(),
  original_max_position_embeddings: z.number().nullish(),
  low_freq_factor: z.number().default(1),
  high_freq_factor: z.number().default(4),
  beta_fast: z.number().default(32),
  beta_slow: z.number().default(1),
  attention_factor: z.number().nullish(),
  ...Object.fromEntries(
    ["mscale", "truncate"].map((key) => [key, z.null({ error: "only the torch engine has this" }).optional()]),
  ),
});
const keys = z.object({
  num_attention_heads: z.int(),
  max_position_embeddings: z.int(),
  hidden_act: z.literal("silu", { error: "only the torch engine has activations other than silu" }).optional(),
  rms_norm_eps: z.number().default(1e-6),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  rope_parameters: ropeKeys,
});

export interface Architecture extends ModelConfig {
  heads: number;
  keyHeads: number;
  headWidth: number;
  epsilon: number;
  /** The projections that have a bias. */
  biased: string[];
  /** Radians per position for each pair of a head's values, and what the rotation is scaled by. */
  frequencies: Float32Array;
  ropeScale: number;
}

function ropeFrequencies(
  config: z.output<typeof keys>,
  width: number,
): Pick<Architecture, "frequencies" | "ropeScale"> {
  const rope = config.rope_parameters;
  const { rope_type: kind, rope_theta: base } = rope;
  const trained = rope.original_max_position_embeddings ?? config.max_position_embeddings;
  const factor = rope.factor ?? (kind === "yarn" ? config.max_position_embeddings / trained : 1);
  const pairThatTurns = (turns: number): number =>
    (width * Math.log(trained / (2 * Math.PI * turns))) / (2 * Math.log(base));
  const between = (value: number, low: number, high: number): number =>
    Math.min(1, Math.max(0, (value - low) / (high - low || 0.001)));
  const frequencies = Float32Array.from(range(width / 2), (pair) => {
    const plain = 1 / Math.fround(base ** ((2 * pair) / width));
    const slowed = {
      default: 0,
      linear: 1,
      llama3: 1 - between((trained * plain) / (2 * Math.PI), rope.low_freq_factor, rope.high_freq_factor),
      yarn: between(
        pair,
        Math.max(0, Math.floor(pairThatTurns(rope.beta_fast))),
        Math.min(width - 1, Math.ceil(pairThatTurns(rope.beta_slow))),
      ),
    }[kind];
    return plain * (1 - slowed + slowed / factor);
  });
  return {
    frequencies,
    ropeScale: kind === "yarn" ? (rope.attention_factor ?? 1 + 0.1 * Math.log(Math.max(1, factor))) : 1,
  };
}

export async function readArchitecture(folder: string): Promise<Architecture> {
  await checkIsLlamaShaped(folder, "the tfjs engine, like ONNX,");
  const model = await readModelConfig(folder);
  for (const file of keptStateFiles(folder)) {
    const held = file === CARTRIDGE_FILE ? "a cartridge" : "carried fast weights";
    throw new InputError(`${folder} has ${held} (${file}), which only the torch engine can use.`);
  }
  const json = (await readJson(join(folder, "config.json"))) as object;
  const config = parseConfig(keys, { ...json, rope_parameters: readRope(json, folder) }, folder);
  const heads = config.num_attention_heads;
  const inputs = ["q_proj", "k_proj", "v_proj"];
  const headWidth = model.queryWidth / heads;
  const biased = [
    ...(model.type === "qwen2" ? inputs : config.attention_bias ? [...inputs, "o_proj"] : []),
    ...(model.type === "llama" && config.mlp_bias ? ["gate_proj", "up_proj", "down_proj"] : []),
  ];
  return {
    ...model,
    heads,
    keyHeads: model.keyWidth / headWidth,
    headWidth,
    epsilon: config.rms_norm_eps,
    biased,
    ...ropeFrequencies(config, headWidth),
  };
}

/** The name of a layer's part, less ".weight". */
export function partOf(layer: number, part: string): string {
  const owner = /^(gate|up|down|ttt)_/.test(part) ? "mlp." : /^[qkvo]_/.test(part) ? "self_attn." : "";
  return `model.layers.${layer}.${owner}${part}`;
}

export function tttShapes(hidden: number, ttt: TttConfig | null): Map<string, number[]> {
  const parts = Object.entries({
    ttt_conv: [hidden, 1, KERNEL_WIDTH],
    ...(ttt?.projection && { ttt_proj: [hidden, hidden] }),
  });
  return new Map(
    ttt?.layers.flatMap((layer) => parts.map(([part, shape]) => [`${partOf(layer, part)}.weight`, shape] as const)),
  );
}

/** Every tensor that the model computes with. */
export function shapesOf(model: Architecture): Map<string, number[]> {
  const { hidden, intermediate, queryWidth, keyWidth, headWidth, vocabulary } = model;
  const parts = {
    input_layernorm: [hidden],
    post_attention_layernorm: [hidden],
    q_proj: [queryWidth, hidden],
    k_proj: [keyWidth, hidden],
    v_proj: [keyWidth, hidden],
    o_proj: [hidden, queryWidth],
    gate_proj: [intermediate, hidden],
    up_proj: [intermediate, hidden],
    down_proj: [hidden, intermediate],
    ...(model.type === "qwen3" && { q_norm: [headWidth], k_norm: [headWidth] }),
  };
  const shapes = new Map([
    [EMBEDDING, [vocabulary, hidden]],
    ["model.norm.weight", [hidden]],
    ...tttShapes(hidden, model.ttt),
  ]);
  if (!model.tied) shapes.set(HEAD, [vocabulary, hidden]);
  for (const layer of range(model.layers)) {
    for (const [part, shape] of Object.entries(parts)) {
      shapes.set(`${partOf(layer, part)}.weight`, shape);
      if (model.biased.includes(part)) shapes.set(`${partOf(layer, part)}.bias`, shape.slice(0, 1));
    }
  }
  return shapes;
}
