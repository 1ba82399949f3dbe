// The peak that `plan` states: of tensors on a GPU, and of the kernel's whole process on the CPU.
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { writeDurably } from "../../support/files/durable.js";
import { digest } from "../../support/files/hash.js";
import { readJson } from "../../support/files/text-files.js";
import { cacheFolder } from "../../support/places.js";
import { checkpointFiles } from "../checkpoint/files.js";
import type { ModelConfig } from "../checkpoint/model-config.js";
import type { PhaseSetup } from "../contract.js";
import type { Pass } from "./activations.js";
import {
  countValues,
  type Device,
  type Fit,
  frozenBytes,
  heldBytes,
  RECOMPUTE_POLICY,
  stepBytes,
} from "./footprint.js";

/** Python with torch's CUDA build and transformers, on Linux. Used until a kernel on this machine has measured its own. */
const USUAL_RUNTIME_BYTES = 0.78e9;
/** What most repositories are cut into. */
const USUAL_SHARD_BYTES = 5e9;
/** The kernel's threshold. A larger tensor is mapped on its own, and leaves no gap in the heap. */
const MAPPED_FROM_BYTES = 32 * 2 ** 20;

/** What a process holds besides tensors, and the largest file of the model. */
export interface ProcessOverhead {
  runtimeBytes: number;
  shardBytes: number;
}

const runtimeFile = (): string => cacheFolder(`runtime-${digest([process.env.GAINCHAIN_PYTHON]).slice(0, 12)}.json`);

async function runtimeBytes(): Promise<number> {
  const noted = await readJson(runtimeFile()).catch(() => undefined);
  return z.number().positive().safeParse(noted).data ?? USUAL_RUNTIME_BYTES;
}

/** Only a real difference is noted, so that a plan stays the same from one day to the next. */
export async function noteRuntime(bytes: number): Promise<void> {
  if (Math.abs(bytes / (await runtimeBytes()) - 1) < 0.1) return;
  // A cache that can't be written costs only accuracy.
  await writeDurably(runtimeFile(), String(bytes)).catch(() => {});
}

/** `folder` needn't have its weights yet. */
export async function overheadOf(folder: string): Promise<ProcessOverhead> {
  const files = (await checkpointFiles(folder).catch(() => [])).filter((file) => file.endsWith(".safetensors"));
  const sizes = await Promise.all(files.map(async (file) => (await stat(join(folder, file))).size));
  return { runtimeBytes: await runtimeBytes(), shardBytes: sizes.length > 0 ? Math.max(...sizes) : USUAL_SHARD_BYTES };
}

export interface PhaseWork {
  setup: PhaseSetup;
  /** The largest micro-batch. */
  pass: Pass;
  /** The size of the checkpoint that the phase writes. */
  writtenBytes: number;
}

export function peakOf(
  model: ModelConfig,
  work: PhaseWork,
  fit: Fit,
  device: Device,
  overhead: ProcessOverhead,
): number {
  const { setup, pass, writtenBytes } = work;
  const step = stepBytes(model, setup, pass, device, fit.sharded);
  const training = step.peak(fit.kept);
  if (device.kind === "gpu") return Math.round(training);

  // A freed tensor between two that are kept is a hair too small for the next of its size, so the kernel's layer
  // strands about one. transformers' layers compute less in place, and strand about two.
  const widest = pass.tokens * model.intermediate * device.width;
  const keeping = fit.kept.slice(step.lowest).filter((level) => level === RECOMPUTE_POLICY.all).length;
  const gaps = widest < MAPPED_FROM_BYTES ? keeping * widest * (model.tunedLayer ? 1 : 2) : 0;
  const stored = model.values * (model.dtype === "float32" ? 4 : 2);
  const frozen = frozenBytes(model, device);
  // Weights that need no conversion are used where the file is mapped. Otherwise the file is held too, until all are read.
  const isMapped = frozen === stored && model.dtype !== "float16" && !model.measured?.[device.width]?.converts;
  const loading = frozen + (isMapped ? 0 : stored);
  const { trainedWeights, adapters } = countValues(model, setup);
  const gradients = 4 * (trainedWeights + adapters);
  const shard = writtenBytes * Math.min(1, overhead.shardBytes / stored);
  const writing = heldBytes(model, setup, device, fit.sharded) - gradients + shard;
  return Math.round(overhead.runtimeBytes + Math.max(training + gaps, loading, writing));
}
