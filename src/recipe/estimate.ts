// Sizes worked out from a model's config, with no weights at hand.
import type { Dtype, PhaseSetup } from "../engines/contract.js";
import type { ModelConfig } from "../engines/model-config.js";
import { sum } from "../support/lists.js";
import { type Estimate, type PlannedPhase, trainingsOf } from "./plan.js";
import type { Recipe } from "./schema.js";

/** Two are kept while a third is written. */
const STATES_AT_ONCE = 3;
const LOGIT_ROWS = 1024;

function projections({ hidden, intermediate, queryWidth, keyWidth }: ModelConfig): Record<string, [number, number]> {
  return {
    q_proj: [hidden, queryWidth],
    k_proj: [hidden, keyWidth],
    v_proj: [hidden, keyWidth],
    o_proj: [queryWidth, hidden],
    gate_proj: [hidden, intermediate],
    up_proj: [hidden, intermediate],
    down_proj: [intermediate, hidden],
  };
}

export function estimate(model: ModelConfig, setup: PhaseSetup, longestRow: number, dtype: Dtype): Estimate {
  const { hidden, intermediate } = model;
  const { lora, ttt } = setup;
  const shapes = projections(model);
  const perLayer = sum(Object.values(shapes).map(([inputs, outputs]) => inputs * outputs)) + 2 * hidden;
  const tttValues = ttt ? ttt.layers.length * hidden * (5 + (ttt.projection ? hidden : 0)) : 0;
  const values = model.layers * perLayer + (model.tied ? 1 : 2) * model.vocabulary * hidden + hidden + tttValues;
  const adapterValues = lora
    ? lora.layers.length * lora.rank * sum(lora.modules.flatMap((name) => shapes[name] ?? []))
    : 0;
  const sparseValues = ttt && setup.tensors.length > 0 ? tttValues + ttt.layers.length * hidden * intermediate : 0;
  const ownValues = setup.tensors === "all" ? values : sparseValues;
  const trainedValues = ownValues + adapterValues;

  const memory = (width: number): number => {
    // A trained value has a float32 copy, a gradient and two moments.
    const weights = (values - ownValues) * width + trainedValues * 16;
    const oneLayer = 2 * (20 * hidden + 4 * intermediate);
    const fastWeights = ttt ? Math.ceil(longestRow / ttt.chunk) * hidden * intermediate * 8 : 0;
    const logits = Math.min(longestRow, LOGIT_ROWS) * model.vocabulary * 12;
    return weights + longestRow * (model.layers * hidden + oneLayer) * width + fastWeights + logits;
  };
  return {
    trainedValues,
    memory: { bfloat16: memory(2), float32: memory(4) },
    checkpointBytes: values * (dtype === "float32" ? 4 : 2) + adapterValues * 4,
    stateBytes: trainedValues * 12,
  };
}

/** The most that training these phases can take at once. Linked shards make it less. */
export function diskNeeded(phases: PlannedPhase[], { keep }: Recipe["checkpoints"]): number {
  const estimates = phases.map((phase) => trainingsOf(phase).map(({ training }) => training.estimate));
  const checkpoints = estimates.map((own) => sum(own.map(({ checkpointBytes }) => checkpointBytes)));
  const held = checkpoints.toSorted((a, b) => b - a).slice(0, keep === "all" ? undefined : keep + 1);
  return sum(held) + STATES_AT_ONCE * Math.max(0, ...estimates.flat().map(({ stateBytes }) => stateBytes));
}
