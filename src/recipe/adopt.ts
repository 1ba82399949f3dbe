// Makes a recipe the one that a run folder follows.
import { existsSync } from "node:fs";
import type { Plan, PlannedModel } from "../core/plan.js";
import { withdrawResults } from "../report/write.js";
import { type RunRecord, writeRunRecord } from "../store/records.js";
import type { RunFolder } from "../store/run-folder.js";
import { sweepAbove } from "../store/sweep.js";
import { remove, writeFolder } from "../support/durable.js";
import { digest, findDamage } from "../support/hash.js";
import type { Job } from "../support/job.js";
import type { Planner } from "./make-plan.js";
import type { Draft } from "./read.js";
import { allowedReplacements } from "./replacements.js";

export async function damageToData(folder: RunFolder, plan: Plan, job: Job): Promise<string | undefined> {
  return existsSync(folder.jsonl) ? findDamage(folder.jsonl, plan.data.sha256, job) : `${folder.jsonl} is missing`;
}

/** The models that a run goes on using at the commits it began with. */
export function pinnedModels(plan: Plan | null): PlannedModel[] {
  const outsiders = plan?.phases.flatMap((phase) => (phase.method === "external" ? [phase.checkpoint] : [])) ?? [];
  return plan ? [plan.model, plan.baseline, ...outsiders] : [];
}

/** Prepares and plans the draft. Nothing in the folder changes unless the plan is sound and loses no work unasked. */
export async function adopt(
  folder: RunFolder,
  old: RunRecord,
  { draft, planner, given, replace }: { draft: Draft; planner: Planner; given: RunRecord["given"]; replace: boolean },
  job: Job,
): Promise<RunRecord & { plan: Plan }> {
  const oldPhases = old.plan?.phases ?? [];
  const sweep = await sweepAbove(folder);
  const pinned = [...pinnedModels(old.plan), ...(sweep?.record.models ?? [])];
  const dataIsWhole = old.plan !== null && !(await damageToData(folder, old.plan, job));

  async function planAndClear(aside: string): Promise<Plan> {
    const plan = await planner({ ...draft, shared: sweep?.folder.shared }, aside, pinned, job);
    const replacements = await allowedReplacements(folder, plan, replace);
    if (digest([plan, draft.recipe]) !== digest([old.plan, old.recipe])) {
      await withdrawResults(
        folder,
        oldPhases.map(({ name }) => name),
      );
    }
    for (const { phase, changes } of replacements) {
      job.emit({ type: "info", message: `Replacing ${phase}: ${changes.join("; ")}` });
      // The record first, so that a crash leaves an unfinished phase and not a damaged one.
      await remove(folder.training(phase).record);
      await remove(folder.training(phase).root);
    }
    return plan;
  }

  const plan = await writeFolder(
    folder.jsonl,
    planAndClear,
    ({ data }) => dataIsWhole && digest(data) === digest(old.plan?.data),
  );
  const record = { ...old, recipe: draft.recipe, given, plan };
  await writeRunRecord(folder, record);
  return record;
}
