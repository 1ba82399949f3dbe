import type { EngineInfo } from "../engines/contract.js";
import { checkFallback } from "../engines/hardware/cpu-fallback.js";
import { surveyGpus } from "../engines/hardware/gpus.js";
import { findOptional } from "../engines/in-process/common.js";
import { openEngine } from "../engines/open.js";
import { engineSettings } from "../engines/settings.js";
import { NATIVE } from "../engines/tfjs/library.js";
import { findInstaller } from "../engines/torch/install.js";
import { locatePython, whyNoBuild } from "../engines/torch/python.js";
import { isOffline } from "../hub/client.js";
import { hubCacheFolder } from "../hub/environment.js";
import { controllerVersions } from "../store/run/records.js";
import { GainchainError } from "../support/errors.js";
import { type Events, eventsOf, type Job, type JobOptions, throwIfStopped } from "../support/job.js";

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

function problemsWith({ versions }: EngineInfo): string[] {
  return Object.entries(OLDEST)
    .filter(([name, oldest]) => (versions[name] ?? "0").localeCompare(oldest, "en", { numeric: true }) < 0)
    .map(([name, oldest]) => `${name} is ${versions[name]}, but the kernel needs ${oldest} or newer.`);
}

/** Starts the kernel that a run would start, if it is installed. Installs nothing. */
export function doctor(options: JobOptions = {}): Events<Diagnosis> {
  return eventsOf(options, async (job) => {
    const { path, managed, ready } = await locatePython(job);
    const diagnosis: Diagnosis = {
      versions: controllerVersions(),
      python: { path, managed: managed !== null, installed: ready },
      engine: null,
      optional: { tfjs: Boolean(findOptional(NATIVE)), onnx: Boolean(findOptional("onnxruntime-node")) },
      hub: { cache: hubCacheFolder(), offline: isOffline() },
      problems: [],
    };
    const { problems } = diagnosis;
    // What a run would be warned of is a problem here.
    const noting: Job = {
      signal: job.signal,
      emit: (event) => (event.type === "warning" ? problems.push(event.message) : job.emit(event)),
    };
    const settings = engineSettings.parse({});
    try {
      if (ready) {
        const engine = await openEngine(settings, noting);
        await engine.close();
        return { ...diagnosis, engine: engine.info, problems: [...problemsWith(engine.info), ...problems] };
      }
      const noBuild = await whyNoBuild(job);
      if (noBuild) await checkFallback(settings, noting, { reason: noBuild });
      const { fault } = await surveyGpus(job);
      if (fault) problems.push(fault);
      await findInstaller(job);
      return diagnosis;
    } catch (error) {
      throwIfStopped(job);
      if (!(error instanceof GainchainError)) throw error;
      return { ...diagnosis, problems: [...problems, error.message] };
    }
  });
}
