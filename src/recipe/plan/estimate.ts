import { groupBy, sumBy, uniqBy } from "es-toolkit";
import { type Estimate, trainsWeights } from "../../core/plan.js";
import type { ModelConfig } from "../../engines/checkpoint/model-config.js";
import { adaptedModules } from "../../engines/checkpoint/model-shape.js";
import type { Dtype, PhaseSetup } from "../../engines/contract.js";
import { countValues } from "../../engines/memory/footprint.js";

/** What an adapter checkpoint holds besides its own phase's change. */
export interface Carried {
  /** The size of the adapter that the chain began with. */
  bytes: number;
  /** The setups of the earlier phases, one for each of their candidates. */
  setups: PhaseSetup[];
}

/** Where modules differ in rank or scale, a phase's adapter/ is a second copy, padded to the highest rank. */
function paddedBytes(model: ModelConfig, groups: PhaseSetup[][]): number {
  const setups = groups.flat();
  const loras = setups.flatMap(({ lora }) => lora ?? []);
  const isUniform = groups.length === 1 || uniqBy(loras, ({ rank, alpha }) => `${rank} ${alpha}`).length < 2;
  if (isUniform || setups.some((setup) => countValues(model, setup).trainedWeights > 0)) return 0;
  const modules = uniqBy(
    loras.flatMap((lora) => adaptedModules(model, lora)),
    ({ name }) => name,
  );
  return 4 * Math.max(...loras.map(({ rank }) => rank)) * sumBy(modules, ({ inputs, outputs }) => inputs + outputs);
}

/** An upper bound, since phases that train some of the same tensors are counted separately. */
function adapterBytes(model: ModelConfig, setups: PhaseSetup[], width: number): number {
  const alike = groupBy(setups, ({ lora, tensors }) => JSON.stringify([lora?.layers, lora?.modules, tensors]));
  function bytesOf(setup: PhaseSetup): number {
    const { adapters, prefix, trainedWeights } = countValues(model, setup);
    return (adapters + prefix) * 4 + trainedWeights * width;
  }
  const groups = Object.values(alike);
  return sumBy(groups, (group) => Math.max(...group.map(bytesOf))) + paddedBytes(model, groups);
}

/** `carried` is given where the phase hands over an adapter. */
export function estimate(model: ModelConfig, setup: PhaseSetup, dtype: Dtype, carried?: Carried): Estimate {
  const { weights, adapters, trainedWeights, prefix, sums } = countValues(model, setup);
  const trainedValues = trainedWeights + adapters + prefix;
  const width = dtype === "float32" ? 4 : 2;
  const stored = carried
    ? carried.bytes + adapterBytes(model, [...carried.setups, setup], width)
    : weights * width + (adapters + prefix) * 4;
  return {
    trainedValues,
    checkpointBytes: trainsWeights(setup) ? stored : 0,
    stateBytes: setup.ridge ? (trainedValues + sums) * 4 : trainedValues * 12 + (setup.teacherRate ? adapters * 4 : 0),
  };
}
