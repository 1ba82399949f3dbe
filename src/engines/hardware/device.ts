import { totalmem } from "node:os";
import type { Job } from "../../support/job.js";
import type { Device } from "../memory/footprint.js";
import type { EngineSettings } from "../settings.js";
import { whyNoBuild } from "../torch/python.js";
import { type Gpu, surveyGpus, visibleAmong } from "./gpus.js";

/** On a GPU that nobody else uses, more than this is free. The plan's own margin already allows for the rest. */
const FREE_WHEN_ALONE = 0.95;

/** `gpuBytes` is undefined on the CPU. */
export function deviceOf(settings: EngineSettings, gpuBytes: number | undefined, precision: string): Device {
  // A scheduler's or a container's limit, where there is one.
  const machine = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return {
    kind: gpuBytes ? "gpu" : "cpu",
    bytes: gpuBytes ? Math.min(gpuBytes, (settings.gpuMemory ?? Infinity) * 1e9) : machine / settings.processes,
    width: precision === "float32" ? 4 : 2,
    processes: settings.processes * settings.nodes,
  };
}

/** What a run may plan with: the whole GPU, as `plan` assumes, unless other processes hold part of it. */
export function plannedGpuBytes(total: number, free: number | null): number {
  return Math.min(total, Math.max(1, free ?? total) / FREE_WHEN_ALONE);
}

/** This machine's first GPU, or else the reason why a run wouldn't get one, if that needs saying. */
async function firstGpu({ kind, device }: EngineSettings, job: Job): Promise<Gpu | string | undefined> {
  const { gpus, fault } = await surveyGpus(job);
  const noBuild = kind === "torch" ? await whyNoBuild(job) : undefined;
  const absent = "this machine has no GPU. Set engine.gpuMemory to plan for the one that the run will have.";
  return noBuild ?? visibleAmong(gpus)[0] ?? fault ?? (device === "cuda" ? absent : undefined);
}

/** The device that a run would get, found without starting a kernel: the one that the recipe describes, or this machine's. */
export async function expectedDevice(
  settings: EngineSettings,
  job: Job,
): Promise<{ device: Device; warnings: string[] }> {
  const { device, gpuMemory, precision } = settings;
  const gpuOrReason =
    device === "cpu" ? undefined : gpuMemory ? { bytes: gpuMemory * 1e9 } : await firstGpu(settings, job);
  const gpuBytes = typeof gpuOrReason === "object" ? (gpuOrReason.bytes ?? totalmem()) : undefined;
  return {
    device: deviceOf(settings, gpuBytes, precision !== "auto" ? precision : gpuBytes ? "bfloat16" : "float32"),
    warnings: typeof gpuOrReason === "string" ? [`Memory is planned for the CPU, since ${gpuOrReason}`] : [],
  };
}
