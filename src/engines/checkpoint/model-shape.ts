// A model's sizes, and where in it a phase can attach and train.
import { range, sum, uniq } from "es-toolkit";
import type { LoraConfig } from "../contract.js";

/** Paths are within the layer, such as `mlp.down_proj`. */
export interface LayerShape {
  /** Among transformers' modules, such as `model.layers.3`. A checkpoint may store its tensors under other names. */
  name: string;
  /** The parameter count, experts included. */
  values: number;
  /** The widths of the inputs and outputs of each projection that can take an adapter. */
  adaptable: Record<string, [number, number]>;
  /** The MLP's output projection. With no MLP but routed experts, or none at all, the last onto the hidden state. */
  output: { path: string; inputs: number } | null;
  /** Whether `output` ends a gated MLP. */
  gated: boolean;
}

/** Bytes for each token, and for each pair of tokens in a row. */
export type Growth = [token: number, pair: number];

/** Training memory, as measured in transformers' layers. */
export interface Measured {
  /** Bytes for each logit. */
  logit: number;
  /** Whether loading lays weights out otherwise than their files do, as with GPT-2's and with experts. */
  converts: boolean;
  /** Each layer's saved activations without and with adapters, its backward pass's workspace, and its input per token. */
  layers: (Record<"frozen" | "adapted" | "backward", Growth> & { input: number })[];
}

export interface ModelShape {
  /** `tuned` is Llama-shaped, and counted from its config. Others read rows packed together, or one by one. */
  pass: "tuned" | "packed" | "rows";
  /** If the kernel computes its layers itself, the norms that they have besides Llama's. */
  tunedLayer: { headNorms: boolean; outputNorms: boolean } | null;
  hidden: number;
  /** The widest MLP that a token goes through. The experts that it is routed to count as one. */
  intermediate: number;
  /** Zero without attention. */
  heads: number;
  /** Widths of the query projection, and of the key and the value projection. */
  queryWidth: number;
  keyWidth: number;
  vocabulary: number;
  tied: boolean;
  context: number;
  /** The parameter count without TTT modules. Tied weights count once. */
  values: number;
  layerShapes: LayerShape[];
  /** By the width of a value in the arithmetic's precision. Absent for the kernel's own layer, or if measuring failed. */
  measured?: Partial<Record<2 | 4, Measured>>;
}

export function llamaShape(layers: number, sizes: Omit<ModelShape, "pass" | "values" | "layerShapes">): ModelShape {
  const { hidden, intermediate, queryWidth, keyWidth } = sizes;
  const adaptable: LayerShape["adaptable"] = {
    "self_attn.q_proj": [hidden, queryWidth],
    "self_attn.k_proj": [hidden, keyWidth],
    "self_attn.v_proj": [hidden, keyWidth],
    "self_attn.o_proj": [queryWidth, hidden],
    "mlp.gate_proj": [hidden, intermediate],
    "mlp.up_proj": [hidden, intermediate],
    "mlp.down_proj": [intermediate, hidden],
  };
  const values = sum(Object.values(adaptable).map(([inputs, outputs]) => inputs * outputs)) + 2 * hidden;
  const output = { path: "mlp.down_proj", inputs: intermediate };
  return {
    ...sizes,
    pass: "tuned",
    values: layers * values + (sizes.tied ? 1 : 2) * sizes.vocabulary * hidden + hidden,
    layerShapes: range(layers).map((at) => ({ name: `model.layers.${at}`, values, adaptable, output, gated: true })),
  };
}

/** As in PEFT, a name stands for every path that ends with it. */
export function isNamed(path: string, name: string): boolean {
  return `.${path}`.endsWith(`.${name}`);
}

/** The paths that can take an adapter in any of these layers. */
export function adaptablePaths({ layerShapes }: ModelShape, layers: number[]): string[] {
  return uniq(layers.flatMap((layer) => Object.keys(layerShapes[layer]?.adaptable ?? {})));
}

/** Each module that gets an adapter, by its whole name. */
export function adaptedModules(
  { layerShapes }: ModelShape,
  { layers, modules }: Pick<LoraConfig, "layers" | "modules">,
): { name: string; inputs: number; outputs: number }[] {
  return layers.flatMap((index) => {
    const layer = layerShapes[index];
    return Object.entries(layer?.adaptable ?? {})
      .filter(([path]) => modules.some((name) => isNamed(path, name)))
      .map(([path, [inputs, outputs]]) => ({ name: `${layer?.name}.${path}`, inputs, outputs }));
  });
}

/** For adapter_config.json. Given less than whole names, PEFT would also adapt routed experts and vision towers. */
export function peftTargets(model: ModelShape, lora: LoraConfig): object {
  if (model.pass === "tuned") return { target_modules: lora.modules, layers_to_transform: lora.layers };
  return { target_modules: adaptedModules(model, lora).map(({ name }) => name) };
}

export function layersWith({ layerShapes }: ModelShape, part: "output" | "gated"): number[] {
  return layerShapes.flatMap((layer, index) => (layer[part] ? [index] : []));
}

/** The name of the module that holds a layer's output projection, and its TTT modules if it has any. */
export function mlpOf({ layerShapes }: ModelShape, layer: number): string {
  const { name, output } = layerShapes[layer] ?? {};
  return [name, ...(output?.path.split(".").slice(0, -1) ?? [])].join(".");
}
