// The bytes that a training pass keeps in each layer. They are counted for the kernel's own layer, and measured for others.
import { uniq } from "es-toolkit";
import type { ModelConfig } from "../checkpoint/model-config.js";
import { type Growth, isNamed, type LayerShape } from "../checkpoint/model-shape.js";
import type { PhaseSetup } from "../contract.js";

/** As in the kernel's attention.py. */
const PADDED_FROM_TOKENS = 3072;

export interface Pass {
  tokens: number;
  /** The longest of its rows. */
  row: number;
  /** The positions that carry loss. */
  targets: number;
}

export interface Activations {
  /** The bytes that each layer saves under each `RECOMPUTE_POLICY`. */
  layers: [input: number, attention: number, all: number][];
  /** The largest workspace of a layer's backward pass. */
  backward: number;
  /** Bytes for each logit, with its gradient. */
  logit: number;
}

/** The width of the inputs that adapters keep. Projections that read the same input share it. */
function inputsKept({ adaptable, output }: LayerShape, paths: string[], hidden: number): number {
  // Attention's output is kept in any case.
  const readers = paths.filter((path) => path !== output?.path && !/(o_proj|out_proj|dense|attn\.c_proj)$/.test(path));
  const owners = uniq(readers.map((path) => path.replace(/\.?\w+$/, "")));
  return owners.length * hidden + (output && paths.includes(output.path) ? (adaptable[output.path]?.[0] ?? 0) : 0);
}

export function activationsOf(
  model: ModelConfig,
  setup: PhaseSetup,
  pass: Pass,
  { width, kind }: { width: 2 | 4; kind: "gpu" | "cpu" },
): Activations {
  const { hidden, intermediate, queryWidth, keyWidth } = model;
  const { lora, ttt, tensors } = setup;
  const { tokens, row, targets } = pass;
  const measured = model.measured?.[width];
  const grown = ([token, pair]: Growth): number => tokens * (token + row * pair);
  // Several long rows are padded to one length for cuDNN, and its output is then kept with the padding and without.
  const isPadded = kind === "gpu" && row >= PADDED_FROM_TOKENS && tokens >= 2 * row;
  const attention = (isPadded ? 3 : 2) * queryWidth + 2 * keyWidth;
  // Each row gets a copy of the prefix in front of its keys and values.
  const prefix = Math.ceil(tokens / row) * (setup.prefix ?? model.prefix) * 2 * keyWidth * width;

  const layers = model.layerShapes.map((shape, index): Activations["layers"][number] => {
    const paths = Object.keys(shape.adaptable);
    const adapted = paths.filter(
      (path) => lora?.layers.includes(index) && lora.modules.some((name) => isNamed(path, name)),
    );
    const isWritten = tensors === "all" || tensors.includes(`${shape.name}.${shape.output?.path}.weight`);
    // A frozen projection needs no input for its backward pass.
    const trained = tensors === "all" ? paths : [...adapted, ...(isWritten && shape.output ? [shape.output.path] : [])];
    const inputs = inputsKept(shape, trained, hidden);
    const inner = shape.output?.inputs ?? 0;
    const isInputCounted = measured && trained.includes(shape.output?.path ?? "");
    const fast = ttt?.layers.includes(index) ? 4 * hidden + (isInputCounted ? 1 : 2) * inner : 0;
    const added = (fast + adapted.length * (lora?.rank ?? 0)) * tokens * width + prefix;

    const measuredLayer = measured?.layers[index];
    if (measuredLayer) {
      const share = inputs / (inputsKept(shape, paths, hidden) || 1);
      const whole = (1 - share) * grown(measuredLayer.frozen) + share * grown(measuredLayer.adapted) + added;
      return [measuredLayer.input * tokens, measuredLayer.input * tokens, whole];
    }
    const { headNorms, outputNorms } = model.tunedLayer ?? { headNorms: false, outputNorms: false };
    // Past the last attention, the kernel's layer computes only the positions that carry loss.
    const finished = model.tunedLayer && index === model.layers - 1 && !fast ? targets : tokens;
    const before = hidden + attention + (headNorms ? queryWidth + keyWidth : 0);
    // The kernel's layer recomputes projections' inputs, except that of a down projection which trains or has fast weights.
    const rest = model.tunedLayer ? Number(isWritten && !fast) * inner : intermediate + inputs;
    const after = hidden * (outputNorms ? 3 : 1) + 2 * intermediate + rest;
    const whole = (before * tokens + after * finished) * width + added;
    return [hidden * tokens * width, (hidden + attention) * tokens * width + prefix, whole];
  });
  // The activations, their gradient, and those of the gate and the up projection. torch's own operations need one more.
  const backward = measured
    ? Math.max(...measured.layers.map((layer) => grown(layer.backward)))
    : ((kind === "gpu" ? 4 : 5) * intermediate + 2 * hidden) * tokens * width;
  return { layers, backward, logit: measured?.logit ?? (kind === "gpu" ? 2 * width : 8) };
}
