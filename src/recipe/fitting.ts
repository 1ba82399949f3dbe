// Whether each phase fits its device, and what would make it.

import { range } from "es-toolkit";
import { hasWeights, type Plan, trainingsOf, trialsOf } from "../core/plan.js";
import type { PhaseSetup } from "../engines/contract.js";
import { chooseFit, type Device, type Fit } from "../engines/footprint.js";
import type { ModelConfig } from "../engines/model-config.js";
import type { EngineSettings } from "../engines/settings.js";
import { at } from "../support/lists.js";
import { bytes, count } from "../support/words.js";

const GPU_GIGABYTES = [24, 48, 80, 141, 180];
const SHORTEST_ROW = 256;

export interface PhaseFit extends Fit {
  phase: string;
  reset: boolean;
  /** Where it doesn't fit: changes that each would be enough. */
  remedies: string[];
}

function remediesFor(
  model: ModelConfig,
  setup: PhaseSetup,
  row: number,
  device: Device,
  settings: EngineSettings,
): string[] {
  const fits = (tokens: number, other: Partial<Device>, changed: Partial<EngineSettings> = {}): boolean =>
    chooseFit(model, setup, tokens, { ...device, ...other }, { ...settings, microBatchTokens: undefined, ...changed })
      .fits;
  if (fits(row, {})) return ["a lower engine.microBatchTokens, or none"];
  const shorter = range(16).map((halvings) => 2 ** (Math.ceil(Math.log2(row)) - 1 - halvings));
  const tokens = shorter.find((length) => length >= SHORTEST_ROW && fits(length, {}));
  const processes = [2, 4, 8, 16, 32].find(
    (more) => device.kind === "gpu" && fits(row, { processes: more }, { sharding: "on" }),
  );
  const gigabytes = GPU_GIGABYTES.find((size) => fits(row, { kind: "gpu", width: 2, bytes: size * 1e9 }));
  const frozen =
    setup.tensors === "all" && chooseFit(model, { ...setup, tensors: ["sparse"] }, row, device, settings).fits;
  return [
    ...(tokens ? [`data.maxTokens: ${tokens}`] : []),
    ...(frozen && setup.ttt ? ["train: sparse"] : []),
    ...(processes
      ? [`${processes} GPUs (engine.processes${setup.tensors === "all" ? "" : ", with engine.sharding: on"})`]
      : []),
    ...(gigabytes ? [`${device.kind === "gpu" ? "GPUs" : "a GPU"} of ${gigabytes} GB (engine.gpuMemory)`] : []),
  ];
}

export function fitPhases({ phases }: Plan, model: ModelConfig, device: Device, settings: EngineSettings): PhaseFit[] {
  return phases.filter(hasWeights).flatMap((phase) =>
    trainingsOf(phase).map(({ training, reset }) => {
      const each = trialsOf(training).map((own) => ({
        ...own,
        chosen: chooseFit(model, own.identity.setup, own.longestRow, device, settings),
      }));
      // The candidate that needs most.
      const { longestRow, identity, chosen } = at(
        each.toSorted((a, b) => b.chosen.peakBytes - a.chosen.peakBytes),
        0,
      );
      const remedies = chosen.fits ? [] : remediesFor(model, identity.setup, longestRow, device, settings);
      return { phase: phase.name, reset, ...chosen, remedies };
    }),
  );
}

export function fitWarnings({ phases }: Plan, fits: PhaseFit[], device: Device): string[] {
  const [worst, ...others] = fits.filter((own) => !own.fits).sort((a, b) => b.peakBytes - a.peakBytes);
  const warnings: string[] = [];
  if (worst) {
    const subject = others.length > 0 ? `${worst.phase} and ${others.length} more don't` : `${worst.phase} doesn't`;
    const remedy =
      worst.remedies.length > 0
        ? `Any one of these would do: ${worst.remedies.join("; ")}.`
        : "Choose a smaller model.";
    const has =
      device.kind === "gpu"
        ? `a GPU has ${bytes(device.bytes)}`
        : `half of this machine's memory is ${bytes(device.bytes / 2)} a process`;
    warnings.push(
      `${subject} fit: it needs ${bytes(worst.peakBytes)} with every layer recomputed, and ${has}. ${remedy}`,
    );
  }
  const batches = phases
    .filter(hasWeights)
    .flatMap(trainingsOf)
    .map(({ training }) => training.identity.schedule.batchSize);
  if (Math.min(...batches) < device.processes) {
    warnings.push(
      `A batch of ${count(Math.min(...batches))} rows leaves some of ${device.processes} processes idle. Raise batchSize.`,
    );
  }
  return warnings;
}
