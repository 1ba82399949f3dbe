// What can be done with a recipe short of running it.
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { expectedDevice } from "../engines/device.js";
import type { Device } from "../engines/memory.js";
import { readModelConfig } from "../engines/model-config.js";
import { folderOf } from "../hub/models.js";
import { diskNeeded } from "../recipe/estimate.js";
import { fitPhases, fitWarnings, type PhaseFit } from "../recipe/fitting.js";
import { planChain } from "../recipe/make-plan.js";
import type { Plan } from "../recipe/plan.js";
import { type RecipeSource, readRecipe } from "../recipe/read.js";
import type { Recipe } from "../recipe/schema.js";
import { withScratchFolder, writeFolder } from "../support/durable.js";
import { InputError, ifMissing } from "../support/errors.js";
import { type Events, eventsOf, type JobOptions } from "../support/job.js";
import { MANIFEST_FILE } from "../tasks/manifest.js";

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
}

/** Checks everything and works out what a run would do. Loads no weights and leaves no files. */
export function plan(source: RecipeSource, options: PlanOptions = {}): Events<Preview> {
  return eventsOf(options, async (job) => {
    const draft = await readRecipe(source, options.set);
    const planned = await withScratchFolder((scratch) => planChain(draft, scratch, [], job));
    const { recipe } = draft;
    const device = await expectedDevice(recipe.engine);
    const fits = fitPhases(
      planned,
      await readModelConfig(await folderOf(planned.model, job, false)),
      device,
      recipe.engine,
    );
    const warnings = [...planned.warnings, ...fitWarnings(planned, fits, device)];
    for (const message of warnings) job.emit({ type: "warning", message });
    return { recipe, ...planned, warnings, diskBytes: diskNeeded(planned.phases, recipe.checkpoints), device, fits };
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
  const isOurs = (name: string): boolean =>
    [MANIFEST_FILE, "dropped.jsonl"].includes(name) || /^\d{4}(-\w\w)?$/.test(name);
  if (
    entries ? entries.length === 0 || (entries.includes(MANIFEST_FILE) && entries.every(isOurs)) : !existsSync(folder)
  )
    return;
  throw new InputError(`${folder} holds something other than prepared JSONL. Choose another folder with --out.`);
}

/** Writes a recipe's JSONL. */
export function prepare(source: RecipeSource, options: PrepareOptions = {}): Events<{ folder: string; plan: Plan }> {
  return eventsOf(options, async (job) => {
    const draft = await readRecipe(source, options.set);
    const folder = resolve(options.out ?? join("jsonl", draft.recipe.name));
    await checkReplaceable(folder);
    const planned = await writeFolder(folder, (aside) => planChain(draft, aside, [], job));
    for (const message of planned.warnings) job.emit({ type: "warning", message });
    if (options.fetch) {
      for (const model of [planned.model, planned.baseline]) await folderOf(model, job, true);
      await (await import("../engines/torch/python.js")).ensurePython(job);
    }
    return { folder, plan: planned };
  });
}
