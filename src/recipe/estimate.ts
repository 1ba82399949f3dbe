// Sizes on disk, worked out from a model's config with no weights at hand.

import { sum } from "es-toolkit";
import { type Estimate, type PlannedPhase, trainingsOf, trainsWeights } from "../core/plan.js";
import type { Dtype, PhaseSetup } from "../engines/contract.js";
import { countValues } from "../engines/footprint.js";
import type { ModelConfig } from "../engines/model-config.js";
import type { Recipe } from "./schema.js";

/** Two are kept while a third is written. */
const STATES_AT_ONCE = 3;

export function estimate(model: ModelConfig, setup: PhaseSetup, dtype: Dtype): Estimate {
  const { weights, adapters, trainedWeights } = countValues(model, setup);
  const trainedValues = trainedWeights + adapters;
  return {
    trainedValues,
    checkpointBytes: trainsWeights(setup) ? weights * (dtype === "float32" ? 4 : 2) + adapters * 4 : 0,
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
