import { InputError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { isExport } from "./checkpoint-files.js";
import type { Engine } from "./contract.js";
import { type EngineSettings, engineSettings } from "./settings.js";

/** `logFile` gets the engine's last output if it fails. */
export type OpenEngine = (settings: EngineSettings, job: Job, logFile?: string) => Promise<Engine>;

// Imported on use, so that a command with nothing to compute starts quickly.
export const openEngine: OpenEngine = async (settings, job, logFile) => {
  if (settings.kind === "tfjs") return (await import("./tfjs/engine.js")).openTfjsEngine(settings);
  if (settings.kind === "onnx") return (await import("./onnx/engine.js")).openOnnxEngine(settings);
  return (await import("./torch/engine.js")).openTorchEngine(settings, job, logFile);
};

/** For one piece of work outside a chain. The engine is by default onnx for an export, and else torch. */
export async function withModel<Result>(
  folder: string,
  options: { engine?: Partial<EngineSettings>; openEngine?: OpenEngine },
  job: Job,
  work: (engine: Engine) => Promise<Result>,
): Promise<Result> {
  const kind = options.engine?.kind ?? (isExport(folder) ? "onnx" : "torch");
  if (isExport(folder) && kind !== "onnx")
    throw new InputError(`${folder} is an ONNX export, which the ${kind} engine can't read. Leave --engine out.`);
  const engine = await (options.openEngine ?? openEngine)(engineSettings.parse({ ...options.engine, kind }), job);
  try {
    await engine.load(folder, job);
    return await work(engine);
  } finally {
    await engine.close();
  }
}
