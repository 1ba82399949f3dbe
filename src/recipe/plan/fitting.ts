// Whether each phase fits its device, and what would make it.

import { compact, range } from "es-toolkit";
import { kindOfFile, scoringOf, summaryOf } from "../../core/manifest.js";
import { type ChainPlan, hasWeights, type Training, trainingsOf, trialsOf } from "../../core/plan.js";
import { downProjectionOf, type ModelConfig } from "../../engines/checkpoint/model-config.js";
import { mlpOf } from "../../engines/checkpoint/model-shape.js";
import type { PhaseSetup } from "../../engines/contract.js";
import type { Pass } from "../../engines/memory/activations.js";
import { chooseFit, type Device, type Fit } from "../../engines/memory/footprint.js";
import { type ProcessOverhead, peakOf } from "../../engines/memory/process-memory.js";
import type { EngineSettings } from "../../engines/settings.js";
import { at } from "../../support/lists.js";
import { bytes, count } from "../../support/words.js";

const GPU_GIGABYTES = [24, 48, 80, 141, 180];
const SHORTEST_ROW = 256;

export interface PhaseFit extends Fit {
  /** Peak memory of each process: its tensors on a GPU, or all of its memory on the CPU. */
  peakBytes: number;
  phase: string;
  reset: boolean;
  /** If the phase doesn't fit: changes that would each be enough. */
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
  const sparse = (setup.ttt?.layers ?? []).flatMap((layer) => [
    downProjectionOf(model, layer),
    `${mlpOf(model, layer)}.ttt_conv.weight`,
  ]);
  const frozen = setup.tensors === "all" && chooseFit(model, { ...setup, tensors: sparse }, row, device, settings).fits;
  return compact([
    tokens && `data.maxTokens: ${tokens}`,
    frozen && setup.ttt && "train: sparse",
    processes && `${processes} GPUs (engine.processes${setup.tensors === "all" ? "" : ", with engine.sharding: on"})`,
    gigabytes && `${device.kind === "gpu" ? "GPUs" : "a GPU"} of ${gigabytes} GB (engine.gpuMemory)`,
  ]);
}

/** The largest micro-batch. Rows are packed only as far as they fit, and each process has only its share of a batch. */
function largestPass(
  { identity, longestRow: row, file, period }: Training,
  { data }: ChainPlan,
  fit: Fit,
  device: Device,
): Pass {
  const most = Math.max(row, fit.microBatchTokens);
  // The tokens that a method's rule or a KL term adds to a step aren't known beforehand.
  if (identity.rule || identity.kl) return { tokens: most, row, targets: most };
  const { tokens: fileTokens, rows } = summaryOf(data, file);
  const together = Math.min(
    Math.floor((most * rows) / fileTokens),
    Math.ceil(identity.schedule.batchSize / device.processes),
  );
  const tokens = Math.min(most, row * Math.max(1, together));
  const { answerTokens = 1, plainText } = scoringOf(data, period);
  const isText = plainText || kindOfFile(file) !== "train";
  return { tokens, row, targets: isText ? tokens : Math.min(tokens, Math.max(1, together) * (answerTokens + 1)) };
}

export function fitPhases(
  plan: ChainPlan,
  model: ModelConfig,
  device: Device,
  settings: EngineSettings,
  overhead: ProcessOverhead,
): PhaseFit[] {
  return plan.phases.filter(hasWeights).flatMap((phase) =>
    trainingsOf(phase).map(({ training, reset }) => {
      const trials = trialsOf(training).map((trial) => {
        const { setup } = trial.identity;
        const fit = chooseFit(model, setup, trial.longestRow, device, settings);
        const pass = largestPass(trial, plan, fit, device);
        const work = { setup, pass, writtenBytes: trial.estimate.checkpointBytes };
        return { ...trial, chosen: { ...fit, peakBytes: peakOf(model, work, fit, device, overhead) } };
      });
      // The trial that needs most memory comes first.
      trials.sort((a, b) => Number(a.chosen.fits) - Number(b.chosen.fits) || b.chosen.peakBytes - a.chosen.peakBytes);
      const { longestRow, identity, chosen } = at(trials, 0);
      const remedies = chosen.fits ? [] : remediesFor(model, identity.setup, longestRow, device, settings);
      return { phase: phase.name, reset, ...chosen, remedies };
    }),
  );
}

export function fitWarnings({ phases }: ChainPlan, fits: PhaseFit[], model: ModelConfig, device: Device): string[] {
  const [worst, ...others] = fits.filter((fit) => !fit.fits).sort((a, b) => b.peakBytes - a.peakBytes);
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
  if (fits.length > 0 && !model.tunedLayer && !model.measured?.[device.width])
    warnings.push(`The layers of this ${model.type} model couldn't be measured, so its peak memory is a rough count.`);
  const trainings = phases.filter(hasWeights).flatMap(trainingsOf);
  const batch = Math.min(...trainings.map(({ training }) => training.identity.schedule.batchSize));
  if (batch < device.processes)
    warnings.push(
      `A batch of ${count(batch)} rows leaves some of ${device.processes} processes idle. Raise batchSize.`,
    );
  return warnings;
}
