// What training takes on each device, worked out from a model's config, and the choices that make it fit.
import { range, sum, sumBy } from "es-toolkit";
import { at } from "../../support/lists.js";
import type { ModelConfig } from "../checkpoint/model-config.js";
import { adaptedModules } from "../checkpoint/model-shape.js";
import type { PhaseSetup } from "../contract.js";
import type { EngineSettings } from "../settings.js";
import { activationsOf, type Pass } from "./activations.js";

/** A trained value has a float32 copy, a gradient and two moments. */
const TRAINED_BYTES = 16;
const FUSED_ADAPTER_PADDING = 2;
/** The rest is for the driver, the allocator's gaps and, on the CPU, everything else on the machine. */
const USABLE_SHARE = { gpu: 0.92, cpu: 0.5 };
const MICRO_BATCH_TOKENS = { gpu: 16_384, cpu: 1024 };
/** Smaller passes cost a device more than recomputing does. */
const LEAST_EFFICIENT_TOKENS = { gpu: 4096, cpu: 256 };
const LOGIT_ROWS = { gpu: 1024, cpu: 128 };
/** Frozen weights above this share of a device leave too little to train in. */
const MOST_REPLICATED_SHARE = 0.6;

/** What a layer saves for its backward pass: only its input, its attention too, or everything. The kernel has the same levels. */
export const RECOMPUTE_POLICY = { input: 0, attention: 1, all: 2 } as const;

export interface Device {
  kind: "gpu" | "cpu";
  /** The memory of one process. */
  bytes: number;
  /** Bytes per value in the compute precision. */
  width: 2 | 4;
  /** The world size. */
  processes: number;
}

export interface Fit {
  sharded: boolean;
  microBatchTokens: number;
  /** Each layer's `RECOMPUTE_POLICY`. */
  kept: number[];
  /** Counts tensors only, in one process. */
  peakBytes: number;
  fits: boolean;
}

export function countValues(model: ModelConfig, { lora, ttt, tensors, ridge, prefix = 0 }: Omit<PhaseSetup, "seed">) {
  const { hidden, layerShapes } = model;
  const inLayers = layerShapes.map(({ values }) => values);
  const tttValues = ttt ? ttt.layers.length * hidden * (5 + (ttt.projection ? hidden : 0)) : 0;
  const weights = model.values + tttValues;
  const inner = (layers: number[]): number[] => layers.map((layer) => layerShapes[layer]?.output?.inputs ?? 0);
  const named = tensors === "all" ? [] : tensors;
  const projections = range(model.layers).filter((layer) => {
    const { name, output } = at(layerShapes, layer);
    return named.includes(`${name}.${output?.path}.weight`);
  });
  const sparse = (named.some((name) => name.includes(".ttt_")) ? tttValues : 0) + hidden * sum(inner(projections));
  const adapted = lora ? adaptedModules(model, lora) : [];
  return {
    largestLayer: Math.max(...inLayers),
    outside: model.values - sum(inLayers),
    weights,
    adapters: (lora?.rank ?? 0) * sumBy(adapted, ({ inputs, outputs }) => inputs + outputs),
    trainedWeights: tensors === "all" ? weights : sparse,
    prefix: 2 * prefix * model.layers * model.keyWidth,
    /** Ridge's G and B. */
    sums: sumBy(inner(ridge ?? []), (inputs) => inputs * (inputs + hidden)),
  };
}

/** The size of the weights when frozen. In four bits, each block of 64 values has a float32 scale besides. */
export function frozenBytes(model: ModelConfig, { width }: Pick<Device, "width">): number {
  const projections = model.layerShapes.flatMap(({ adaptable }) => Object.values(adaptable));
  const quantised = model.quantization ? sumBy(projections, ([inputs, outputs]) => inputs * outputs) : 0;
  return (model.values - quantised) * width + quantised * (1 / 2 + 4 / 64);
}

export function microBatchTokens(device: Device, settings: EngineSettings): number {
  return settings.microBatchTokens ?? MICRO_BATCH_TOKENS[device.kind];
}

/** `setup` is undefined for inference. */
export function isSharded(
  model: ModelConfig,
  setup: PhaseSetup | undefined,
  device: Device,
  { sharding }: EngineSettings,
): boolean {
  if (model.quantization) return false;
  if (device.processes === 1 || sharding !== "auto") return device.processes > 1 && sharding === "on";
  return setup?.tensors === "all" || frozenBytes(model, device) > MOST_REPLICATED_SHARE * device.bytes;
}

/** What a phase holds from its first step to its last, in each process. */
export function heldBytes(model: ModelConfig, setup: PhaseSetup, device: Device, sharded: boolean): number {
  const { width } = device;
  const values = countValues(model, setup);
  const trainsAll = setup.tensors === "all";
  const teacher = setup.teacherRate ? values.adapters * 4 : 0;
  // Ridge has gradients but no moments, and holds its sums twice: those so far, and this step's.
  const trained =
    (values.trainedWeights + values.adapters + values.prefix) * (setup.ridge ? 8 : TRAINED_BYTES) + teacher;
  const frozen = frozenBytes(model, device) + (values.weights - model.values - values.trainedWeights) * width;
  // On a GPU the kernel's layer multiplies by a copy of what trains, and adapters take whole blocks of columns there.
  const isFused = device.kind === "gpu" && model.tunedLayer && !model.quantization;
  const copies = isFused ? (values.trainedWeights + FUSED_ADAPTER_PADDING * values.adapters) * width : 0;
  if (!sharded) return frozen + trained + copies + values.sums * 8;
  const unsharded = values.outside * (trainsAll ? TRAINED_BYTES : width);
  // FSDP holds two layers whole, and one's gradient.
  const gathered = values.largestLayer * (2 * width + (trainsAll ? 8 : 0));
  return unsharded + (frozen + trained - unsharded) / device.processes + gathered + values.sums * 8;
}

/** The most bytes of tensors in a step of such passes, given what each layer keeps. */
export function stepBytes(model: ModelConfig, setup: PhaseSetup, pass: Pass, device: Device, sharded: boolean) {
  const { layers, backward, logit } = activationsOf(model, setup, pass, device);
  const trainsAll = setup.tensors === "all";
  const held = heldBytes(model, setup, device, sharded);
  const keepsCasts = trainsAll && !sharded && device.width === 2 && !model.tunedLayer;
  const castWeights = keepsCasts ? countValues(model, setup).largestLayer * device.width : 0;
  const logits =
    model.vocabulary * (Math.min(pass.targets, LOGIT_ROWS[device.kind]) * logit + (trainsAll ? model.hidden * 6 : 0));
  // In float64: the damped sum and its factors, and the gradient and its solution.
  const solving = setup.ridge ? 16 * model.intermediate * (model.intermediate + model.hidden) : 0;
  const trainedLayers = setup.ridge ?? [
    ...(setup.lora?.layers ?? []),
    ...(setup.tensors.length > 0 ? (setup.ttt?.layers ?? [0]) : []),
  ];
  const lowest = trainsAll || setup.prefix ? 0 : Math.min(...trainedLayers);

  function peak(kept: number[]): number {
    const saved = layers.map((bytes, index) =>
      index < lowest ? 0 : at(bytes, at(kept, index)) + (kept[index] === RECOMPUTE_POLICY.all ? castWeights : 0),
    );
    const recomputed = layers.map((bytes, index) =>
      index < lowest ? 0 : at(bytes, RECOMPUTE_POLICY.all) + castWeights - at(saved, index),
    );
    // A layer's backward pass comes after those above it have been freed.
    let below = 0;
    let most = 0;
    for (const [index, bytes] of saved.entries()) {
      below += bytes;
      most = Math.max(most, below + at(recomputed, index) + backward);
    }
    return held + Math.max(most, below + logits, solving);
  }
  return { lowest, peak };
}

/** As little recomputation as memory allows, attention's last, and then the largest micro-batch. */
export function chooseFit(
  model: ModelConfig,
  setup: PhaseSetup,
  longestRow: number,
  device: Device,
  settings: EngineSettings,
): Fit {
  const sharded = isSharded(model, setup, device, settings);
  const usable = USABLE_SHARE[device.kind] * device.bytes;
  // In transformers' own layer, attention can't be kept apart from the rest.
  const levels = model.tunedLayer ? [RECOMPUTE_POLICY.attention, RECOMPUTE_POLICY.all] : [RECOMPUTE_POLICY.all];
  for (let micro = microBatchTokens(device, settings); ; micro = Math.ceil(micro / 2)) {
    const tokens = Math.max(micro, longestRow);
    const step = stepBytes(model, setup, { tokens, row: longestRow, targets: tokens }, device, sharded);
    const kept: number[] = range(model.layers).map((index) =>
      index >= step.lowest ? RECOMPUTE_POLICY.input : RECOMPUTE_POLICY.all,
    );
    const peak = (): number => step.peak(kept);
    const fits = peak() <= usable;
    const keepsAll = settings.recompute === "all" || step.peak(kept.map(() => RECOMPUTE_POLICY.all)) <= usable;
    const isTooLarge = !fits || (!keepsAll && micro > LEAST_EFFICIENT_TOKENS[device.kind]);
    if (isTooLarge && micro > longestRow && !settings.microBatchTokens) continue;
    for (const level of settings.recompute === "all" ? [] : levels) {
      // From the top, since the backward pass frees those layers before it recomputes any.
      for (const index of range(model.layers).reverse()) {
        const before = kept[index] ?? 0;
        kept[index] = Math.max(before, level);
        if (peak() > usable) kept[index] = before;
      }
    }
    return { sharded, microBatchTokens: micro, kept, peakBytes: peak(), fits };
  }
}
