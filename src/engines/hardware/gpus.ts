// What NVIDIA's driver and Slurm say of this machine's GPUs, whether or not an engine can use them.
import { existsSync } from "node:fs";
import type { Job } from "../../support/job.js";
import { runProgram } from "../../support/process/program.js";

const FIELDS = "index,uuid,driver_version,memory.total,name";
/** nvidia-smi's exit statuses. */
const INVALID_ARGUMENT = 2;
const NO_DEVICES = 6;

export interface Gpu {
  index: string;
  uuid: string;
  name: string;
  driver: string;
  /** Undefined where the GPU shares the machine's memory. */
  bytes: number | undefined;
  /** Such as 9 for an H100. Old drivers don't tell. */
  capability: number | undefined;
}

export interface GpuSurvey {
  gpus: Gpu[];
  /** Why there may be GPUs that aren't listed, as a sentence. */
  fault?: string;
}

/** A null is a figure that the driver doesn't give. */
export interface DeviceUse {
  name: string;
  /** From 0 to 1. */
  busy: number | null;
  usedBytes: number | null;
  totalBytes: number | null;
}

/** `rows` has the values of `fields` for each GPU. The first field must be the index. */
async function query(fields: string, signal: AbortSignal) {
  const answer = await runProgram("nvidia-smi", [`--query-gpu=${fields}`, "--format=csv,noheader,nounits"], { signal });
  return { ...answer, rows: (answer.stdout.match(/^\d+, .*/gm) ?? []).map((line) => line.split(", ")) };
}

async function askDriver(signal: AbortSignal): Promise<GpuSurvey> {
  const first = await query(`${FIELDS},compute_cap`, signal);
  const answer = first.exitCode === INVALID_ARGUMENT ? await query(FIELDS, signal) : first;
  const gpus = answer.rows.map(([index = "", uuid = "", driver = "", mebibytes, name = "", capability]) => {
    const bytes = Number(mebibytes) * 2 ** 20 || undefined;
    return { index, uuid, name, driver, bytes, capability: Number(capability) || undefined };
  });
  if (gpus.length > 0 || !answer.failed || answer.exitCode === NO_DEVICES) return { gpus };
  if (!answer.spawnError) return { gpus, fault: answer.hang ?? `nvidia-smi says: ${answer.output.split("\n")[0]}` };
  return existsSync("/dev/nvidia0") ? { gpus, fault: "This machine has /dev/nvidia0, but no nvidia-smi." } : { gpus };
}

const surveys = new WeakMap<AbortSignal, Promise<GpuSurvey>>();

/** Asked once for each job, since a driver can take seconds to answer. */
export function surveyGpus({ signal }: Pick<Job, "signal">): Promise<GpuSurvey> {
  const survey = surveys.get(signal) ?? askDriver(signal);
  surveys.set(signal, survey);
  return survey;
}

/** CUDA reads this list up to its first entry that names no device. */
function listedDevices(): string[] | undefined {
  const entries = process.env.CUDA_VISIBLE_DEVICES?.split(",").map((entry) => entry.trim());
  const end = entries?.findIndex((entry) => !/^(\d+$|GPU-|MIG-)/.test(entry)) ?? -1;
  return end < 0 ? entries : entries?.slice(0, end);
}

/** Whether the user has hidden every GPU, which is a way to ask for the CPU. */
export function areGpusHidden(): boolean {
  return listedDevices()?.length === 0;
}

/** In the order in which CUDA numbers them. A MIG slice doesn't name its GPU, so the first stands for it. */
export function visibleAmong<Listed extends Pick<Gpu, "index" | "uuid">>(gpus: Listed[]): Listed[] {
  const named = (entry: string): Listed | undefined =>
    gpus.find(({ index, uuid }) => index === entry || uuid.startsWith(entry) || entry.startsWith("MIG-"));
  return listedDevices()?.flatMap((entry) => named(entry) ?? []) ?? gpus;
}

/** Of the visible GPUs. Empty if the driver doesn't answer. */
export async function gpuUse(signal: AbortSignal): Promise<DeviceUse[]> {
  const { rows } = await query("index,uuid,utilization.gpu,memory.used,memory.total,name", signal);
  const scaled = (text: string | undefined, unit: number) => (Number.isNaN(Number(text)) ? null : Number(text) * unit);
  const gpus = rows.map(([index = "", uuid = "", percent, used, total, name]) => ({
    index,
    uuid,
    use: {
      name: `GPU ${index}, ${name}`,
      busy: scaled(percent, 0.01),
      usedBytes: scaled(used, 2 ** 20),
      totalBytes: scaled(total, 2 ** 20),
    },
  }));
  return visibleAmong(gpus).map(({ use }) => use);
}

export function hasSlurmGpus(): boolean {
  const { SLURM_GPUS_ON_NODE, SLURM_JOB_GPUS, SLURM_STEP_GPUS } = process.env;
  return Number(SLURM_GPUS_ON_NODE) > 0 || Boolean(SLURM_JOB_GPUS || SLURM_STEP_GPUS);
}

export function describeGpu({ name, driver, capability }: Gpu): string {
  return `${name} (driver ${driver}${capability ? `, compute capability ${capability.toFixed(1)}` : ""})`;
}
