import { join } from "node:path";
import { type PlannedModel, pinnedModels } from "../core/plan.js";
import type { Defaults } from "../store/former-defaults.js";
import { readRunRecord } from "../store/run/records.js";
import { RunFolder } from "../store/run/run-folder.js";
import { readJobRecipe } from "../store/run/slurm-files.js";
import { sweepAt } from "../store/run/sweep.js";
import type { Job } from "../support/job.js";
import { shown } from "../support/words.js";
import { type Drafts, type RecipeSource, readRecipes } from "./read.js";

/** Reads a recipe with the defaults of any run or sweep in `out`, which by default is `checkpoints/<name><suffix>`. */
export async function readForRun(
  recipe: RecipeSource,
  options: { out?: string | undefined; set?: string[] | undefined },
  job: Job,
  suffix = "",
): Promise<Drafts & { out: string; pinned: PlannedModel[] }> {
  const jobRecipe = typeof recipe === "string" ? await readJobRecipe(recipe) : undefined;
  const source = (jobRecipe as RecipeSource | undefined) ?? recipe;
  const drafts = await readRecipes(source, options.set);
  const out = options.out ?? join("checkpoints", drafts.draft.recipe.name + suffix);
  // Whoever opens the folder says what is wrong with it.
  const stored = await storedSettings(out).catch(() => undefined);
  const { keptDefaults = {}, pinned = [] } = stored ?? {};
  if (Object.keys(keptDefaults).length === 0) return { ...drafts, out, pinned };
  const kept = await readRecipes(source, options.set, keptDefaults);
  const used = Object.entries(kept.draft.usedDefaults).map(([key, value]) => `${key} ${shown(value)}`);
  if (used.length > 0) {
    const message = `${out} keeps the defaults that it was made with: ${used.join(", ")}. A new folder gets today's.`;
    job.emit({ type: "info", message });
  }
  return { ...kept, out, pinned };
}

async function storedSettings(out: string): Promise<{ keptDefaults: Defaults; pinned: PlannedModel[] } | undefined> {
  const sweep = (await sweepAt(out))?.record;
  if (sweep) return { keptDefaults: sweep.keptDefaults, pinned: sweep.models };
  const run = await readRunRecord(new RunFolder(out));
  return run && { keptDefaults: run.keptDefaults, pinned: pinnedModels(run.plan) };
}
