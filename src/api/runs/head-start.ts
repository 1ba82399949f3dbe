// Starts a run's kernel and loads its first model while the run's data is still being prepared.

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { PlannedModel } from "../../core/plan.js";
import { SINGLE_WEIGHTS_FILE, shardsInIndex, WEIGHTS_INDEX_FILE } from "../../engines/checkpoint/files.js";
import type { Engine, Loading } from "../../engines/contract.js";
import { loadingOf } from "../../hub/bases.js";
import { folderOf } from "../../hub/models.js";
import type { Job, JobEvent } from "../../support/job.js";

const LOADING_KEYS = ["base", "changes", "quantization"] as const;

export interface HeadStart {
  /** Gives the engine, the first time only. Its first `load` is skipped if that asks for the model already loaded. */
  take(): Promise<Engine> | undefined;
  /** Ends the kernel, unless it has been taken. */
  discard(): Promise<void>;
}

/** Undefined if the weights must be downloaded. That is left for later, since the recipe may yet be refused. */
async function loadableNow(model: PlannedModel, job: Job): Promise<{ folder: string; loading: Loading } | undefined> {
  const folder = await folderOf(model, job, false);
  const has = (file: string): boolean => existsSync(join(folder, file));
  const hasWeights = has(SINGLE_WEIGHTS_FILE) || (has(WEIGHTS_INDEX_FILE) && (await shardsInIndex(folder)).every(has));
  return hasWeights ? { folder, loading: await loadingOf(folder, job, model) } : undefined;
}

/** The engine's messages and errors are held until `take`, so that they come where they would without a head start. */
export function headStart(model: PlannedModel, open: (job: Job) => Promise<Engine>, job: Job): HeadStart {
  const discarded = new AbortController();
  let heldEvents: JobEvent[] | undefined = [];
  const earlyJob: Job = {
    signal: AbortSignal.any([job.signal, discarded.signal]),
    emit(event) {
      if (!heldEvents) job.emit(event);
      else if (event.type !== "progress") heldEvents.push(event);
    },
  };

  const opening = open(earlyJob);
  const locating = loadableNow(model, earlyJob);
  const loading = Promise.all([opening, locating]).then(
    ([engine, local]) => local && engine.load(local.folder, { ...earlyJob, ...local.loading }),
  );
  const settled = Promise.allSettled([opening, locating, loading]);

  async function withModelLoaded(): Promise<Engine> {
    const engine = await opening;
    const [, located] = await settled;
    let loaded = located.status === "fulfilled" ? located.value : undefined;
    return {
      ...engine,
      load(folder, options) {
        const isLoaded =
          loaded?.folder === folder && LOADING_KEYS.every((key) => loaded?.loading[key] === options?.[key]);
        loaded = undefined;
        return isLoaded ? loading : engine.load(folder, options);
      },
    };
  }

  return {
    take() {
      if (!heldEvents) return undefined;
      for (const event of heldEvents) job.emit(event);
      heldEvents = undefined;
      return withModelLoaded();
    },
    async discard() {
      if (!heldEvents) return;
      discarded.abort();
      const [opened] = await settled;
      if (opened.status === "fulfilled") await opened.value.close();
    },
  };
}
