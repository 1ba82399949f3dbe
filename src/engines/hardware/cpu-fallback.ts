// An engine that was left to choose may take the CPU, but never in silence where a GPU was to be expected.
import { GainchainError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import type { EngineSettings } from "../settings.js";
import { areGpusHidden, describeGpu, hasSlurmGpus, surveyGpus } from "./gpus.js";

export const CPU_ADVICE = "To compute on the CPU on purpose, set engine.device to cpu.";

export interface NoGpu {
  /** The end of a sentence that goes "…, but REASON". */
  reason: string;
  /** Whether the engine itself found a GPU or a driver, though it can't use it. */
  isPresent?: boolean;
}

/** A sentence that says why a GPU was expected. */
async function signOfGpu({ gpuMemory }: EngineSettings, job: Job): Promise<string | undefined> {
  if (hasSlurmGpus()) return "Slurm gave this job a GPU.";
  if (gpuMemory) return `engine.gpuMemory is ${gpuMemory}, which describes a GPU.`;
  if (areGpusHidden()) return undefined;
  const { gpus, fault } = await surveyGpus(job);
  return gpus[0] ? `This machine has a GPU, ${describeGpu(gpus[0])}.` : fault;
}

/** For an engine that found no GPU to use. Throws if the work must not go on. */
export async function checkFallback(settings: EngineSettings, job: Job, noGpu: NoGpu): Promise<void> {
  const { reason, isPresent } = noGpu;
  if (settings.device === "cpu") return;
  if (settings.device === "cuda") throw new GainchainError(`engine.device is cuda, but ${reason} ${CPU_ADVICE}`);
  const sign =
    (await signOfGpu(settings, job)) ?? (isPresent && !areGpusHidden() && "This machine has an NVIDIA driver.");
  if (!sign) return;
  // A job would hold its GPUs idle, turn after turn, with nobody to read a warning.
  if (hasSlurmGpus() && !areGpusHidden()) throw new GainchainError(`${sign} But ${reason} ${CPU_ADVICE}`);
  job.emit({ type: "warning", message: `Falling back to the CPU. ${sign} But ${reason} ${CPU_ADVICE}` });
}
