import { uniq } from "es-toolkit";
import type { Plan } from "../core/plan.js";
import { expectedDevice } from "../engines/device.js";
import type { Device } from "../engines/footprint.js";
import { readModelConfig } from "../engines/model-config.js";
import { folderOf } from "../hub/models.js";
import { dryPlan } from "../recipe/dry-plan.js";
import { fitPhases, fitWarnings, type PhaseFit } from "../recipe/fitting.js";
import { type Power, powerOf } from "../recipe/power.js";
import { type RecipeSource, readRecipes } from "../recipe/read.js";
import type { Recipe, RecipePlan } from "../recipe/schema.js";
import { diskNeeded } from "../store/disk.js";
import { type Events, eventsOf, type Job, type JobOptions } from "../support/job.js";
import { at } from "../support/lists.js";

export interface PlanOptions extends JobOptions {
  /** Changes to the recipe, each as `key.path=value`. */
  set?: string[];
}

export interface Preview extends RecipePlan {
  recipe: Recipe;
  diskBytes: number;
  device: Device;
  /** For each training, in order. */
  fits: PhaseFit[];
  power: Power;
  /** Every run of a recipe with `seeds` or `sweep`. The rest of this preview is the first one's. */
  runs?: (Preview & { folder: string })[];
}

/** Also gives their warnings, each once. */
export async function previewsOf(recipes: Recipe[], plans: Plan[], job: Job, variants = 1): Promise<Preview[]> {
  const previews: Preview[] = [];
  for (const [position, planned] of plans.entries()) {
    const recipe = at(recipes, position);
    const { device, warnings: ofDevice } = await expectedDevice(recipe.engine, job);
    const config = await readModelConfig(await folderOf(planned.model, job, false));
    const fits = recipe.engine.kind === "torch" ? fitPhases(planned, config, device, recipe.engine) : [];
    const warnings = [...planned.warnings, ...ofDevice, ...fitWarnings(planned, fits, device)];
    const diskBytes = diskNeeded(planned.phases, recipe.checkpoints.keep);
    previews.push({
      recipe,
      ...(planned as RecipePlan),
      warnings,
      diskBytes,
      device,
      fits,
      power: powerOf(planned, variants),
    });
  }
  for (const message of uniq(previews.flatMap(({ warnings }) => warnings))) job.emit({ type: "warning", message });
  return previews;
}

/** Checks everything and works out what a run would do. Loads no weights and leaves no files. */
export function plan(source: RecipeSource, options: PlanOptions = {}): Events<Preview> {
  return eventsOf(options, async (job) => {
    const { draft, members } = await readRecipes(source, options.set);
    const runs = members ?? [{ draft, variant: "" }];
    const [recipes, variants] = [runs.map((run) => run.draft.recipe), uniq(runs.map(({ variant }) => variant))];
    const plans = await dryPlan(
      runs.map((run) => ({ draft: run.draft })),
      {},
      job,
    );
    const previews = await previewsOf(recipes, plans, job, variants.length);
    const named = members?.map(({ folder }, position) => ({ folder, ...at(previews, position) }));
    return { ...at(previews, 0), ...(named && { runs: named }) };
  });
}
