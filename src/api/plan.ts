import { join } from "node:path";
import { uniq } from "es-toolkit";
import { type Timing, timeRun } from "../chain/estimate/timing.js";
import type { ChainPlan } from "../core/plan.js";
import { Session } from "../core/session.js";
import { withUpShares } from "../core/up-fields.js";
import { readModelConfig } from "../engines/checkpoint/model-config.js";
import { expectedDevice } from "../engines/hardware/device.js";
import type { Device } from "../engines/memory/footprint.js";
import { overheadOf } from "../engines/memory/process-memory.js";
import { type OpenEngine, openEngine } from "../engines/open.js";
import { folderOf } from "../hub/models.js";
import { type DryRun, dryPlan } from "../recipe/plan/dry-plan.js";
import { fitPhases, fitWarnings, type PhaseFit } from "../recipe/plan/fitting.js";
import { type Power, powerOf } from "../recipe/plan/power.js";
import { type SampleRow, sampleRow } from "../recipe/plan/sample-row.js";
import type { RecipeSource } from "../recipe/read.js";
import { readForRun } from "../recipe/read-for-run.js";
import { findReplacements, type Replacement, replacementsText } from "../recipe/replacements.js";
import type { Plan, Recipe } from "../recipe/schema.js";
import { readCodeHistory } from "../store/run/code-history.js";
import { diskNeeded } from "../store/run/disk.js";
import { RunFolder } from "../store/run/run-folder.js";
import { withScratchFolder } from "../support/files/scratch.js";
import { type Events, eventsOf, type Job, type JobOptions } from "../support/job.js";
import { at } from "../support/lists.js";
import { JsonlTask } from "../tasks/jsonl-task.js";

export interface PlanOptions extends JobOptions {
  /** The folder that the run would use, whose finished phases it may replace. By default `checkpoints/<name>`. */
  out?: string;
  /** Changes to the recipe, each as `key.path=value`. */
  set?: string[];
  /** Loads the model, and times a few steps and answers to say how long the run would take. */
  time?: boolean;
  /** Also gives this training row, counted from 1, as the model gets it. */
  row?: number;
  /** The phase whose row that is. By default the first. */
  phase?: string;
  /** Starts the engine that is timed, in place of the one that the recipe names. */
  openEngine?: OpenEngine;
}

export interface Preview extends Plan {
  recipe: Recipe;
  diskBytes: number;
  device: Device;
  /** For each training, in order. */
  fits: PhaseFit[];
  power: Power;
  /** The finished phases in the run's folder that `run` would replace, given `replace`. */
  replacements?: Replacement[];
  /** With the option `time`. */
  time?: Timing;
  /** With the option `row` or `phase`. */
  row?: SampleRow;
  /** Every run of a recipe with `seeds` or `sweep`. The rest of this preview is the first one's. */
  runs?: (Preview & { folder: string })[];
}

/** Also emits their warnings, each once. */
export async function previewsOf(recipes: Recipe[], plans: ChainPlan[], job: Job, variants = 1): Promise<Preview[]> {
  const previews: Preview[] = [];
  for (const [position, planned] of plans.entries()) {
    const recipe = at(recipes, position);
    const { device, warnings: deviceWarnings } = await expectedDevice(recipe.engine, job);
    const folder = await folderOf(planned.model, job, false);
    const config = { ...(await readModelConfig(folder)), quantization: planned.model.quantization };
    const overhead = await overheadOf(folder);
    const fits = recipe.engine.kind === "torch" ? fitPhases(planned, config, device, recipe.engine, overhead) : [];
    const warnings = [...planned.warnings, ...deviceWarnings, ...fitWarnings(planned, fits, config, device)];
    const diskBytes = diskNeeded(planned.phases, recipe);
    const power = powerOf(planned, variants);
    previews.push({ recipe, ...(withUpShares(planned) as Plan), warnings, diskBytes, device, fits, power });
  }
  for (const message of uniq(previews.flatMap(({ warnings }) => warnings))) job.emit({ type: "warning", message });
  return previews;
}

function timeOf(recipe: Recipe, plan: ChainPlan, task: JsonlTask, options: PlanOptions, job: Job): Promise<Timing> {
  return withScratchFolder(async (scratch) => {
    const folder = new RunFolder(scratch);
    const session = new Session(() => (options.openEngine ?? openEngine)(recipe.engine, job), 0, folder.kernelLog, job);
    const context = { folder, recipe, plan, task, session, shared: undefined, job };
    // Python may have to be installed, which must happen before the clock starts.
    if (recipe.engine.kind === "torch" && !options.openEngine)
      await (await import("../engines/torch/python.js")).ensurePython(job, recipe.engine.device);
    return session.supervise("timing the run", () => timeRun(context)).finally(() => session.close());
  });
}

/** Checks everything and works out what a run would do. Leaves no files, and loads no weights unless it is timed. */
export function plan(source: RecipeSource, options: PlanOptions = {}): Events<Preview> {
  return eventsOf(options, async (job) => {
    const { draft, members, out, pinned } = await readForRun(source, options, job);
    const runs = members ?? [{ draft, folder: "", variant: "" }];
    const recipes = runs.map((run) => run.draft.recipe);
    const variants = uniq(runs.map(({ variant }) => variant));
    let time: Timing | undefined;
    let row: SampleRow | undefined;
    async function withData(planned: ChainPlan, data: string, job: Job): Promise<void> {
      const task = new JsonlTask(planned, data, job);
      if ((options.row ?? options.phase) !== undefined)
        row = await sampleRow(planned, task, { row: options.row ?? 1, phase: options.phase }, job);
      if (options.time) time = await timeOf(draft.recipe, planned, task, options, job);
    }
    const dryRuns: DryRun[] = [];
    for (const run of runs) {
      const folder = new RunFolder(join(out, run.folder));
      dryRuns.push({ draft: run.draft, codeHistory: await readCodeHistory(folder), writtenIn: folder });
    }
    const plans = await dryPlan(dryRuns, { withData, pinned }, job);
    const previews = await previewsOf(recipes, plans, job, variants.length);
    for (const [position, preview] of previews.entries()) {
      const folder = new RunFolder(join(out, at(runs, position).folder));
      preview.replacements = await findReplacements(folder, preview);
      if (preview.replacements.length === 0) continue;
      const message = `${replacementsText(folder.root, preview.replacements)}\nTo run it, add --replace, or --out for another folder.`;
      preview.warnings.push(message);
      job.emit({ type: "warning", message });
    }
    const named = members?.map(({ folder }, position) => ({ folder, ...at(previews, position) }));
    return { ...at(previews, 0), ...(time && { time }), ...(row && { row }), ...(named && { runs: named }) };
  });
}
