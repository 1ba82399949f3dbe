import { cpSync } from "node:fs";
import { join } from "node:path";
import { json, scratch, text, vectors, write } from "./files.js";
import { writeTensors } from "./safetensors.js";

const [HIDDEN, INTERMEDIATE, VOCABULARY, HEAD, LAYERS] = [32, 48, 1024, 8, 4];

function shapesOf(type, storesHead, vocabulary, layers) {
  const layer = {
    "input_layernorm.weight": [HIDDEN],
    "post_attention_layernorm.weight": [HIDDEN],
    "self_attn.q_proj.weight": [4 * HEAD, HIDDEN],
    "self_attn.k_proj.weight": [2 * HEAD, HIDDEN],
    "self_attn.v_proj.weight": [2 * HEAD, HIDDEN],
    "self_attn.o_proj.weight": [HIDDEN, 4 * HEAD],
    "mlp.gate_proj.weight": [INTERMEDIATE, HIDDEN],
    "mlp.up_proj.weight": [INTERMEDIATE, HIDDEN],
    "mlp.down_proj.weight": [HIDDEN, INTERMEDIATE],
    ...(type === "qwen3" && { "self_attn.q_norm.weight": [HEAD], "self_attn.k_norm.weight": [HEAD] }),
    ...(type === "qwen2" && {
      "self_attn.q_proj.bias": [4 * HEAD],
      "self_attn.k_proj.bias": [2 * HEAD],
      "self_attn.v_proj.bias": [2 * HEAD],
    }),
  };
  return [
    ["model.embed_tokens.weight", [vocabulary, HIDDEN]],
    ["model.norm.weight", [HIDDEN]],
    ...(storesHead ? [["lm_head.weight", [vocabulary, HIDDEN]]] : []),
    ...Array.from({ length: layers }).flatMap((_, index) =>
      Object.entries(layer).map(([name, shape]) => [`model.layers.${index}.${name}`, shape]),
    ),
  ];
}

/** A checkpoint with seeded random weights. Sharded, it has one file per layer and one for the rest. */
export function tinyModel({
  folder = join(scratch(), "base"),
  type = "qwen3",
  tied = false,
  storesHead = !tied,
  sharded = false,
  dtype = "float32",
  seed = 1,
  vocabulary = VOCABULARY,
  layers = LAYERS,
  config = {},
  edit = (_tensors) => {},
} = {}) {
  let state = seed;
  const uniform = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32 - 0.5;
  };
  const tensors = Object.fromEntries(
    shapesOf(type, storesHead, vocabulary, layers).map(([name, shape]) => {
      const length = shape.reduce((a, b) => a * b);
      const values = Float32Array.from({ length }, () => Number(name.includes("norm")) + 0.5 * uniform());
      return [name, { dtype: dtype === "float32" ? "F32" : "BF16", shape, values }];
    }),
  );
  if (tied && storesHead) tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"];
  edit(tensors);
  const fileOf = (name) =>
    sharded ? `part-${name.match(/layers\.(\d)/)?.[1] ?? "rest"}.safetensors` : "model.safetensors";
  const files = Object.fromEntries(Object.keys(tensors).map((name) => [name, fileOf(name)]));
  for (const file of new Set(Object.values(files))) {
    writeTensors(
      join(folder, file),
      Object.fromEntries(Object.entries(tensors).filter(([name]) => files[name] === file)),
    );
  }
  if (sharded) write(join(folder, "model.safetensors.index.json"), { metadata: {}, weight_map: files });
  write(join(folder, "config.json"), {
    architectures: [`${type[0].toUpperCase()}${type.slice(1)}ForCausalLM`],
    model_type: type,
    torch_dtype: dtype,
    vocab_size: vocabulary,
    hidden_size: HIDDEN,
    intermediate_size: INTERMEDIATE,
    num_hidden_layers: layers,
    num_attention_heads: 4,
    num_key_value_heads: 2,
    head_dim: HEAD,
    max_position_embeddings: 2048,
    rope_theta: 50_000,
    tie_word_embeddings: tied,
    eos_token_id: 2,
    ...config,
  });
  const { chat_template: template, ...tokenizerConfig } = json(vectors, "qwen3-ttt", "tokenizer_config.json");
  write(join(folder, "tokenizer_config.json"), tokenizerConfig);
  write(join(folder, "chat_template.jinja"), template);
  for (const file of ["tokenizer.json", "generation_config.json"])
    write(join(folder, file), text(vectors, "qwen3-ttt", file));
  return folder;
}

function renaming(newName) {
  return (tensors) => {
    for (const [name, tensor] of Object.entries(tensors)) {
      delete tensors[name];
      tensors[newName(name)] = tensor;
    }
  };
}

/** Options of `tinyModel` for checkpoints that transformers opens, though their tensors aren't what the config implies. */
export const UNUSUAL_LAYOUTS = {
  "a model that is flagged as tied but has its own head": { config: { tie_word_embeddings: true } },
  "a tied model that stores only its head": {
    tied: true,
    edit: renaming((name) => name.replace("model.embed_tokens", "lm_head")),
  },
  "a model whose names lack the prefix": {
    tied: true,
    sharded: true,
    edit: renaming((name) => name.replace("model.", "")),
  },
  "a model whose names have the prefix twice": { edit: renaming((name) => `model.${name}`) },
};

export function withConfig(checkpoint, changes) {
  const folder = join(scratch(), "changed");
  cpSync(checkpoint, folder, { recursive: true });
  write(join(folder, "config.json"), { ...json(checkpoint, "config.json"), ...changes });
  return folder;
}

/** A random model's logits are so small that no answer's loss can fall below about 2.7. This one's can reach zero. */
export const decisiveModel = () =>
  tinyModel({
    edit({ "lm_head.weight": head }) {
      head.values = head.values.map((value) => 4 * value);
    },
  });
