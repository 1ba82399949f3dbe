// The recipe of a fork: a run's own phases up to one of them, and after it those of a changed recipe.

import { omit } from "es-toolkit";
import { type ChainPlan, isTrained } from "../core/plan.js";
import { readPhaseRecord } from "../store/run/records.js";
import type { RunFolder } from "../store/run/run-folder.js";
import { InputError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { openTask, taskKindOf } from "../tasks/kinds.js";
import { expandPhases } from "./plan/phases.js";
import { type Draft, readRecipe } from "./read.js";
import { changesBetween } from "./replacements.js";
import type { RecipeInput } from "./schema.js";

/** One entry for each phase, since an entry with `periods` may span the fork. */
async function entriesOf(draft: Draft, job: Job): Promise<{ name: string }[]> {
  const [key] = taskKindOf(draft.recipe).keys;
  const phases = await expandPhases(draft, openTask(draft, job));
  const entries = phases.map(({ name, period, settings }) => ({ ...settings, name, [key]: period }));
  if (draft.problems.any) throw draft.problems.error();
  return entries;
}

export async function forkedDraft(original: Draft, changed: Draft, kept: string[], job: Job): Promise<Draft> {
  const isKept = ({ name }: { name: string }): boolean => kept.includes(name);
  const before = await entriesOf(original, job);
  const after = await entriesOf(changed, job);
  const phases = [...before.filter(isKept), ...after.filter((entry) => !isKept(entry))];
  return readRecipe({ ...omit(changed.recipe, ["phases"]), phases } as RecipeInput, [], changed.keptDefaults);
}

/** Throws unless the plan would find each kept phase finished, just as the run has it. */
export async function checkKeeps(run: RunFolder, plan: ChainPlan, kept: string[]): Promise<void> {
  for (const [position, name] of kept.entries()) {
    const phase = at(plan.phases, position);
    const record = await readPhaseRecord(run.training(name));
    if (!record || !isTrained(phase) || record.id === phase.training.id) continue;
    const changes = changesBetween(record, phase.training, position === 0).join("; ");
    throw new InputError(
      `A fork keeps ${name} as it is, but with these settings ${changes}. Change only what comes after it.`,
    );
  }
}
