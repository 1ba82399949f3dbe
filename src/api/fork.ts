// Going back: a new run that begins with another's first phases.

import { existsSync } from "node:fs";
import { sep } from "node:path";
import type { ChainEvent } from "../chain/context.js";
import { type ChainPlan, ownsCheckpoint, pinnedModels } from "../core/plan.js";
import { checkKeeps, forkedDraft } from "../recipe/fork.js";
import { openIntake } from "../recipe/intake.js";
import { dryPlan } from "../recipe/plan/dry-plan.js";
import { type Draft, type RecipeSource, readRecipe, readRecipes } from "../recipe/read.js";
import type { Recipe } from "../recipe/schema.js";
import { keepCodeHistory, readCodeHistory } from "../store/run/code-history.js";
import { copyPhases } from "../store/run/fork.js";
import { writeIntake } from "../store/run/intake.js";
import { finishedPhases, newRunRecord, requireRunRecord, writeRunRecord } from "../store/run/records.js";
import { RunFolder } from "../store/run/run-folder.js";
import { withRunLock } from "../store/run/run-lock.js";
import { InputError } from "../support/errors.js";
import { eventsOf } from "../support/job.js";
import { at } from "../support/lists.js";
import type { RunEvents, RunResult } from "./run.js";
import { type ResumeOptions, startRun } from "./runs/one-run.js";

export interface ForkOptions extends Omit<ResumeOptions, "replace"> {
  /** The last phase that is kept. */
  phase: string;
  out: string;
  /** In place of the run's recipe, for all that comes after that phase. `set` changes either. */
  recipe?: RecipeSource;
}

/** The names of the phases up to `last`, which must be finished, and whose weights must not have been pruned. */
async function keptPhases(run: RunFolder, plan: ChainPlan | null, last: string): Promise<string[]> {
  const finished = await finishedPhases(run, plan);
  const names = finished.map(({ planned }) => planned.name);
  // A phase that changed no weights hands on an earlier phase's checkpoint.
  const isPruned = (position: number) =>
    finished.slice(0, position + 1).findLast(({ planned, record }) => ownsCheckpoint(planned, record))?.record.pruned;
  const index = names.indexOf(last);
  if (index >= 0 && !isPruned(index)) return names.slice(0, index + 1);
  const usable = names.filter((_, position) => !isPruned(position)).join(", ");
  const why =
    index < 0 ? `${run.root} has no finished phase ${last}` : `The checkpoint of ${last} was pruned (checkpoints.keep)`;
  throw new InputError(`${why}. ${usable ? `It can be forked from ${usable}.` : "No phase of it can be forked from."}`);
}

/** The source run is only read. The same call again resumes the fork, as does `resume` once it has begun to train. */
export function fork(path: string, { phase, out, recipe, ...options }: ForkOptions): RunEvents {
  return eventsOf<RunResult, ChainEvent>(options, async (job) => {
    const run = new RunFolder(path);
    const folder = new RunFolder(out);
    if (`${folder.root}${sep}`.startsWith(run.root + sep))
      throw new InputError(`A fork needs a folder of its own, outside ${run.root}.`);
    const old = await requireRunRecord<Recipe>(run);
    const kept = await keptPhases(run, old.plan, phase);
    const changed = await readRecipes(recipe ?? old.recipe, options.set, old.keptDefaults);
    if (changed.members) throw new InputError("A fork is one run, but this recipe has seeds or a sweep. Remove them.");
    const original = await readRecipe(old.recipe);
    // The kept phases keep what they took. The periods after them take the files as they are now.
    const upTo = old.plan?.phases[kept.length - 1]?.period ?? "";
    const intakeOf = ({ recipe }: Draft) => openIntake(recipe, run, { upTo }, job);
    const draft = await forkedDraft(
      { ...original, intake: await intakeOf(original) },
      { ...changed.draft, intake: await intakeOf(changed.draft) },
      kept,
      job,
    );
    const intake = await intakeOf(draft);
    const codeHistory = await readCodeHistory(run);
    const dryRun = { draft: { ...draft, intake }, folder, codeHistory, writtenIn: run };
    const plan = at(await dryPlan([dryRun], { pinned: pinnedModels(old.plan) }, job), 0);
    await checkKeeps(run, plan, kept);

    job.emit({ type: "info", message: `Keeping ${kept.join(", ")} as ${run.root} has them` });
    await withRunLock(folder, job, async () => {
      await copyPhases(run, folder, kept, job);
      if (existsSync(folder.record)) return;
      await keepCodeHistory(folder, codeHistory);
      await writeIntake(folder, intake?.options.recorded ?? [], job);
      const record = newRunRecord({ recipe: draft.recipe, keptDefaults: old.keptDefaults });
      // The plan pins the models at the commits that the run used.
      await writeRunRecord(folder, { ...record, plan, hardware: old.hardware });
    });
    return startRun(folder, draft, undefined, options, job);
  });
}
