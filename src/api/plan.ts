// What can be done with a recipe short of running it.
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { uniq } from "es-toolkit";
import { MANIFEST_FILE, type Manifest } from "../core/manifest.js";
import type { Plan } from "../core/plan.js";
import { expectedDevice } from "../engines/device.js";
import type { Device } from "../engines/footprint.js";
import { readModelConfig } from "../engines/model-config.js";
import { folderOf } from "../hub/models.js";
import { pinnedModels } from "../recipe/adopt.js";
import { dryPlan } from "../recipe/dry-plan.js";
import { diskNeeded } from "../recipe/estimate.js";
import { fitPhases, fitWarnings, type PhaseFit } from "../recipe/fitting.js";
import { planChain } from "../recipe/make-plan.js";
import { type Power, powerOf } from "../recipe/power.js";
import { type RecipeSource, readRecipes } from "../recipe/read.js";
import type { Recipe } from "../recipe/schema.js";
import { writeFolder } from "../support/durable.js";
import { InputError, ifMissing } from "../support/errors.js";
import { type Events, eventsOf, type Job, type JobOptions } from "../support/job.js";
import { at } from "../support/lists.js";
import { readJson } from "../support/text-files.js";

export interface PlanOptions extends JobOptions {
  /** Changes to the recipe, each as `key.path=value`. */
  set?: string[];
}

export interface Preview extends Plan {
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
    const device = await expectedDevice(recipe.engine);
    const config = await readModelConfig(await folderOf(planned.model, job, false));
    const fits = recipe.engine.kind === "torch" ? fitPhases(planned, config, device, recipe.engine) : [];
    const warnings = [...planned.warnings, ...fitWarnings(planned, fits, device)];
    const diskBytes = diskNeeded(planned.phases, recipe.checkpoints);
    previews.push({ recipe, ...planned, warnings, diskBytes, device, fits, power: powerOf(planned, variants) });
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

export interface PrepareOptions extends PlanOptions {
  /** By default `jsonl/<name>`. */
  out?: string;
  /** Also gets the weights and the Python environment, so that a run needs no network. */
  fetch?: boolean;
}

/** The folder is replaced whole, so it must hold nothing but earlier output. */
async function checkReplaceable(folder: string): Promise<void> {
  const entries = await readdir(folder).catch(ifMissing);
  const old = (await readJson(join(folder, MANIFEST_FILE)).catch(() => null)) as Partial<Manifest> | null;
  const isOurs = (name: string): boolean =>
    [MANIFEST_FILE, "dropped.jsonl", ...Object.keys(old?.scoring ?? {})].includes(name);
  if (
    entries ? entries.length === 0 || (entries.includes(MANIFEST_FILE) && entries.every(isOurs)) : !existsSync(folder)
  )
    return;
  throw new InputError(`${folder} holds something other than prepared JSONL. Choose another folder with --out.`);
}

/** Writes a recipe's JSONL. Of a sweep, it writes the first run's, and fetches the models of all. */
export function prepare(source: RecipeSource, options: PrepareOptions = {}): Events<{ folder: string; plan: Plan }> {
  return eventsOf(options, async (job) => {
    const { draft, members } = await readRecipes(source, options.set);
    const folder = resolve(options.out ?? join("jsonl", draft.recipe.name));
    await checkReplaceable(folder);
    const planned = await writeFolder(folder, (aside) => planChain(draft, aside, [], job));
    for (const message of planned.warnings) job.emit({ type: "warning", message });
    if (options.fetch) {
      const others = await dryPlan(
        (members ?? []).map((member) => ({ draft: member.draft })),
        {},
        job,
      );
      for (const model of [planned, ...others].flatMap(pinnedModels)) await folderOf(model, job, true);
      if (draft.recipe.engine.kind === "torch") await (await import("../engines/torch/python.js")).ensurePython(job);
    }
    return { folder, plan: planned };
  });
}
