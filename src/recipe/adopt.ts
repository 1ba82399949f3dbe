// Makes a recipe the one that a run folder follows.

import { type ChainPlan, pinnedModels } from "../core/plan.js";
import { recordEditedSets } from "../evaluate/earlier-rows.js";
import { damageToData } from "../store/prepared.js";
import { pointLatest } from "../store/run/deployed/latest.js";
import { writeIntake } from "../store/run/intake.js";
import { finishedPhases, type RunRecord, writeRunRecord } from "../store/run/records.js";
import { withdrawResults } from "../store/run/results.js";
import type { RunFolder } from "../store/run/run-folder.js";
import { sweepAbove } from "../store/run/sweep.js";
import { removeTraining } from "../store/run/training.js";
import { digest } from "../support/files/hash.js";
import type { Job } from "../support/job.js";
import { JsonlTask } from "../tasks/jsonl-task.js";
import { type Arrivals, checkUnchanged } from "./intake.js";
import type { Planner } from "./plan/make-plan.js";
import type { Draft } from "./read.js";
import { allowedReplacements } from "./replacements.js";
import type { Recipe } from "./schema.js";

export interface Change {
  draft: Draft;
  planner: Planner;
  given: RunRecord["given"];
  replace: boolean;
  /** The files that the draft's intake was opened on. */
  arrivals?: Arrivals | undefined;
}

/**
 * Prepares and plans the draft. The folder changes only if the plan is valid, and `replace` allows any work that it
 * loses.
 */
export async function adopt(
  folder: RunFolder,
  old: RunRecord<Recipe>,
  { draft, planner, given, replace, arrivals }: Change,
  job: Job,
): Promise<RunRecord<Recipe> & { plan: ChainPlan }> {
  const oldPhases = old.plan?.phases ?? [];
  const sweep = await sweepAbove(folder);
  const pinned = [...pinnedModels(old.plan), ...(sweep?.record.models ?? [])];
  const dataIsWhole = old.plan !== null && !(await damageToData(folder, old.plan, job));
  const keepsData = ({ data }: ChainPlan): boolean => dataIsWhole && digest(data) === digest(old.plan?.data);

  async function planAndClear(aside: string): Promise<ChainPlan> {
    const plan = await planner({ ...draft, shared: sweep?.folder.shared }, aside, pinned, job);
    // A last period with nothing new has no phase, and stays open to more.
    const batches = draft.intake?.batches.filter(({ period }) => period <= (plan.phases.at(-1)?.period ?? ""));
    if (arrivals && batches) await checkUnchanged(draft.recipe, arrivals, batches, job);
    const replacements = await allowedReplacements(folder, plan, replace);
    if (!keepsData(plan)) await folder.ledger.checkUnread(folder.jsonl);
    if (old.plan && dataIsWhole)
      await recordEditedSets(new JsonlTask(old.plan, folder.jsonl, job), old.plan, plan, { folder, job });
    if (digest([plan, draft.recipe]) !== digest([old.plan, old.recipe])) {
      const names = oldPhases.map(({ name }) => name);
      await withdrawResults(folder, names, job);
      await folder.ledger.remove(folder.stateless);
    }
    if (replacements.length > 0) await pointLatest(folder, await finishedPhases(folder, plan), job);
    for (const { phase, changes } of replacements) {
      job.emit({ type: "info", message: `Replacing ${phase}: ${changes.join("; ")}` });
      await removeTraining(folder.training(phase));
    }
    if (batches) await writeIntake(folder, batches, job);
    return plan;
  }

  const plan = await folder.ledger.replaceFolder(folder.jsonl, planAndClear, keepsData);
  const record = { ...old, recipe: draft.recipe, given, plan, sources: arrivals?.stamp };
  await writeRunRecord(folder, record);
  return record;
}
