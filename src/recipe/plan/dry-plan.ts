import { type ChainPlan, type PlannedModel, pinnedModels } from "../../core/plan.js";
import { readCodeHistory } from "../../store/run/code-history.js";
import { readRunRecord } from "../../store/run/records.js";
import type { RunFolder } from "../../store/run/run-folder.js";
import { checkIsOurs } from "../../store/run/run-lock.js";
import { readWritten, type Writing } from "../../store/run/written.js";
import { withScratchFolder } from "../../support/files/scratch.js";
import type { Job } from "../../support/job.js";
import type { CodeHistory } from "../../support/user-code/code.js";
import { filesReadBy } from "../inputs.js";
import { openIntake } from "../intake.js";
import type { Draft } from "../read.js";
import { allowedReplacements } from "../replacements.js";
import { planChain } from "./make-plan.js";

export interface DryRun {
  draft: Draft;
  /** The folder that the draft would run in, if that is known. */
  folder?: RunFolder;
  /** By default that of `folder`. */
  codeHistory?: CodeHistory;
  /** The run that may hold what the draft's writer has already written. By default `folder`. */
  writtenIn?: RunFolder;
}

interface DryOptions {
  replace?: boolean | undefined;
  pinned?: PlannedModel[] | undefined;
  /** Gets the first run's plan, and the folder of its JSONL while that is still there. */
  withData?: ((plan: ChainPlan, data: string, job: Job) => Promise<void>) | undefined;
}

/**
 * Plans runs without changing their folders. All the plans use one commit of each Hub model: that of `pinned`, if any.
 */
export function dryPlan(
  runs: DryRun[],
  { replace = false, pinned = [], withData }: DryOptions,
  job: Job,
): Promise<ChainPlan[]> {
  return withScratchFolder(async (scratch) => {
    const shared = runs.length > 1 ? scratch : undefined;
    const plans: ChainPlan[] = [];
    const recipes = runs.flatMap(({ draft, folder }) => (folder ? draft.recipe : []));
    const reads = await filesReadBy(recipes, [], job);
    for (const { draft, folder, codeHistory, writtenIn = folder } of runs) {
      folder?.protect(reads);
      if (folder) await checkIsOurs(folder);
      const old = (folder && (await readRunRecord(folder))?.plan) ?? null;
      const models = [...pinnedModels(old), ...pinned, ...plans.flatMap(pinnedModels)];
      const planning = { ...job, codeHistory: codeHistory ?? (folder && (await readCodeHistory(folder))) };
      const writing: Writing | undefined =
        writtenIn && ((writer, assignment) => readWritten(writer, assignment, { folder: writtenIn, job }));
      const intake = draft.intake ?? (writtenIn && (await openIntake(draft.recipe, writtenIn, { replace }, job)));
      const plan = await withScratchFolder(async (data) => {
        const planned = await planChain({ ...draft, shared, writing, intake }, data, models, planning);
        if (plans.length === 0) await withData?.(planned, data, planning);
        return planned;
      });
      if (folder) await allowedReplacements(folder, plan, replace);
      plans.push(plan);
    }
    return plans;
  });
}
