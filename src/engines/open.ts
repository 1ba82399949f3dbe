import type { Job } from "../support/job.js";
import type { Engine } from "./contract.js";
import type { EngineSettings } from "./settings.js";

/** `logFile` gets the engine's last output if it fails. */
export type OpenEngine = (settings: EngineSettings, job: Job, logFile?: string) => Promise<Engine>;

// Imported on use, so that a command with nothing to compute starts quickly.
export const openEngine: OpenEngine = async (settings, job, logFile) =>
  (await import("./torch/engine.js")).openTorchEngine(settings, job, logFile);
