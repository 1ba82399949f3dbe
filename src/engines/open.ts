import { InputError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { isExport } from "./checkpoint/files.js";
import { type Engine, type InferenceEngine, type OpenedCheckpoint, trainable } from "./contract.js";
import { checkFallback } from "./hardware/cpu-fallback.js";
import { hasSlurmGpus } from "./hardware/gpus.js";
import { type EngineSettings, engineSettings } from "./settings.js";
import { Supervisor } from "./supervisor.js";

/** `logFile` gets the engine's last output if it fails. */
export type OpenEngine = (settings: EngineSettings, job: Job, logFile?: string) => Promise<Engine>;

// Imported on use, so that a command with nothing to compute starts quickly.
export async function openInferenceEngine(
  settings: EngineSettings,
  job: Job,
  logFile?: string,
): Promise<InferenceEngine> {
  if (settings.kind === "torch") return (await import("./torch/engine.js")).openTorchEngine(settings, job, logFile);
  if (settings.kind === "onnx") {
    if (settings.device === "auto" && hasSlurmGpus()) {
      const message = "Slurm gave this job a GPU, but the onnx engine takes one only if engine.device is cuda.";
      job.emit({ type: "warning", message });
    }
    return (await import("./onnx/engine.js")).openOnnxEngine(settings);
  }
  const { openTfjsEngine, NO_GPU } = await import("./tfjs/engine.js");
  const engine = openTfjsEngine(settings);
  if (engine.info.device === "cpu") await checkFallback(settings, job, { reason: NO_GPU });
  return engine;
}

/** Opens an engine that trains, which the onnx engine doesn't. */
export const openEngine: OpenEngine = async (...args) => trainable(await openInferenceEngine(...args));

export interface EngineOptions {
  /** By default onnx for an export, and else torch. */
  engine?: Partial<EngineSettings>;
  openEngine?: OpenEngine;
}

/** For one piece of work outside a chain. */
export async function withModel<Result>(
  model: string | OpenedCheckpoint,
  options: EngineOptions,
  job: Job,
  work: (engine: InferenceEngine) => Promise<Result>,
): Promise<Result> {
  const checkpoint: OpenedCheckpoint = typeof model === "string" ? { folder: model } : model;
  const { folder, base, changes, quantization } = checkpoint;
  const kind = options.engine?.kind ?? (isExport(folder) ? "onnx" : "torch");
  if (isExport(folder) && kind !== "onnx")
    throw new InputError(`${folder} is an ONNX export, which the ${kind} engine can't read. Leave --engine out.`);
  if (kind !== "torch" && (base || quantization)) {
    throw new InputError(
      `${folder} is ${base ? (changes === folder ? "an exact state" : "an adapter") : "asked in 4 bits"}, and that needs the torch engine. Leave --engine out, ` +
        `or name what "gainchain export --format ${kind === "onnx" ? "onnx" : "merged"}" makes of it.`,
    );
  }
  const settings = engineSettings.parse({ ...options.engine, kind });
  const open = options.openEngine ?? openInferenceEngine;
  const supervisor = new Supervisor<InferenceEngine>(() => open(settings, job), job, 0, checkpoint);
  try {
    return await work(await supervisor.started());
  } finally {
    await supervisor.close();
  }
}
