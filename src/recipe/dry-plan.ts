import { type Plan, type PlannedModel, pinnedModels } from "../core/plan.js";
import { readCodeHistory } from "../store/code-history.js";
import { checkIsOurs } from "../store/hold.js";
import { readRunRecord } from "../store/records.js";
import type { RunFolder } from "../store/run-folder.js";
import type { Job } from "../support/job.js";
import type { CodeHistory } from "../support/own-code/code.js";
import { withScratchFolder } from "../support/scratch.js";
import { filesReadBy } from "./inputs.js";
import { planChain } from "./make-plan.js";
import type { Draft } from "./read.js";
import { allowedReplacements } from "./replacements.js";

export interface DryRun {
  draft: Draft;
  /** Where it would run, if that is known. */
  folder?: RunFolder;
  /** By default that of `folder`. */
  codeHistory?: CodeHistory;
}

export interface DryOptions {
  replace?: boolean | undefined;
  pinned?: PlannedModel[] | undefined;
  /** Gets the first run's plan, and the folder of its JSONL while that is still there. */
  withData?: ((plan: Plan, data: string, job: Job) => Promise<void>) | undefined;
}

/** Changes nothing. All the plans use one commit of each Hub model, that of `pinned` where it is there. */
export function dryPlan(
  runs: DryRun[],
  { replace = false, pinned = [], withData }: DryOptions,
  job: Job,
): Promise<Plan[]> {
  return withScratchFolder(async (scratch) => {
    const shared = runs.length > 1 ? scratch : undefined;
    const plans: Plan[] = [];
    const recipes = runs.flatMap(({ draft, folder }) => (folder ? draft.recipe : []));
    const reads = await filesReadBy(recipes, [], job);
    for (const { draft, folder, codeHistory } of runs) {
      folder?.protect(reads);
      if (folder) await checkIsOurs(folder);
      const old = (folder && (await readRunRecord(folder))?.plan) ?? null;
      const models = [...pinnedModels(old), ...pinned, ...plans.flatMap(pinnedModels)];
      const planning = { ...job, codeHistory: codeHistory ?? (folder && (await readCodeHistory(folder))) };
      const plan = await withScratchFolder(async (data) => {
        const own = await planChain({ ...draft, shared }, data, models, planning);
        if (plans.length === 0) await withData?.(own, data, planning);
        return own;
      });
      if (folder) await allowedReplacements(folder, plan, replace);
      plans.push(plan);
    }
    return plans;
  });
}
