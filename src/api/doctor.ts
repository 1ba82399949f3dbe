import { existsSync } from "node:fs";
import type { EngineInfo } from "../engines/contract.js";
import { findOptional } from "../engines/in-process/common.js";
import { openEngine } from "../engines/open.js";
import { engineSettings } from "../engines/settings.js";
import { NATIVE } from "../engines/tfjs/library.js";
import { hubCacheFolder, isOffline } from "../hub/client.js";
import { ownVersions } from "../store/records.js";
import { GainchainError } from "../support/errors.js";
import { type Events, eventsOf, type JobOptions, throwIfStopped } from "../support/job.js";

const OLDEST = { torch: "2.11", transformers: "5.17" };

export interface Diagnosis {
  versions: Record<string, string>;
  python: { path: string; managed: boolean; installed: boolean };
  /** Null if the kernel isn't installed yet, or didn't start. */
  engine: EngineInfo | null;
  /** Whether each optional engine's package is installed. */
  optional: Record<"tfjs" | "onnx", boolean>;
  hub: { cache: string; offline: boolean };
  problems: string[];
}

function problemsWith({ versions, gpus }: EngineInfo): string[] {
  const problems = Object.entries(OLDEST)
    .filter(([name, oldest]) => (versions[name] ?? "0").localeCompare(oldest, "en", { numeric: true }) < 0)
    .map(([name, oldest]) => `${name} is ${versions[name]}, but the kernel needs ${oldest} or newer.`);
  if (gpus.length === 0 && existsSync("/dev/nvidia0")) {
    problems.push(
      `This machine has an NVIDIA GPU that torch ${versions.torch} can't use, so a run would take the CPU. ` +
        "Check CUDA_VISIBLE_DEVICES, update the driver, or set GAINCHAIN_PYTHON to a torch built for it.",
    );
  }
  return problems;
}

/** Starts the kernel that a run would start, if it is installed. Installs nothing. */
export function doctor(options: JobOptions = {}): Events<Diagnosis> {
  return eventsOf(options, async (job) => {
    const { locatePython, checkCanInstall } = await import("../engines/torch/python.js");
    const { path, environment, ready } = locatePython();
    const diagnosis: Diagnosis = {
      versions: ownVersions(),
      python: { path, managed: environment !== null, installed: ready },
      engine: null,
      optional: { tfjs: Boolean(findOptional(NATIVE)), onnx: Boolean(findOptional("onnxruntime-node")) },
      hub: { cache: hubCacheFolder(), offline: isOffline() },
      problems: [],
    };
    try {
      if (!ready) return await checkCanInstall().then(() => diagnosis);
      const engine = await openEngine(engineSettings.parse({}), job);
      await engine.close();
      return { ...diagnosis, engine: engine.info, problems: problemsWith(engine.info) };
    } catch (error) {
      throwIfStopped(job);
      if (!(error instanceof GainchainError)) throw error;
      return { ...diagnosis, problems: [error.message] };
    }
  });
}
