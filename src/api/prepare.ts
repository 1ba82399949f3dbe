import { join, resolve } from "node:path";
import { type ChainPlan, pinnedModels } from "../core/plan.js";
import { withUpShares } from "../core/up-fields.js";
import { folderOf } from "../hub/models.js";
import { filesReadBy } from "../recipe/inputs.js";
import { dryPlan } from "../recipe/plan/dry-plan.js";
import { planChain } from "../recipe/plan/make-plan.js";
import { type RecipeSource, readRecipes } from "../recipe/read.js";
import type { Plan, Recipe } from "../recipe/schema.js";
import { preparedFolder } from "../store/prepared.js";
import { type Events, eventsOf, type Job } from "../support/job.js";
import type { PlanOptions } from "./plan.js";

export interface PrepareOptions extends PlanOptions {
  /** By default `jsonl/<name>`. */
  out?: string;
  /** Also gets the weights and the Python environment, so that a run needs no network. */
  fetch?: boolean;
}

async function fetchAll(plans: ChainPlan[], { engine }: Recipe, job: Job): Promise<void> {
  for (const model of plans.flatMap(pinnedModels)) await folderOf(model, job, true);
  if (engine.kind !== "torch") return;
  const { ensureExtra, ensurePython, locatePython } = await import("../engines/torch/python.js");
  // The nodes that this prepares for may have GPUs, even if this one has none.
  const device = engine.device === "cpu" ? "cpu" : "cuda";
  await ensurePython(job, device);
  const python = await locatePython(job, device);
  if (plans.some(({ model }) => model.quantization)) await ensureExtra("bitsandbytes", python, job);
  // llguidance is small, and only running a user's environment would show whether that has a schema.
  await ensureExtra("llguidance", python, job);
}

/** Writes a recipe's JSONL. Of a sweep, it writes the first run's, and fetches the models of all. */
export function prepare(source: RecipeSource, options: PrepareOptions = {}): Events<{ folder: string; plan: Plan }> {
  return eventsOf(options, async (job) => {
    const { draft, members } = await readRecipes(source, options.set);
    const folder = resolve(options.out ?? join("jsonl", draft.recipe.name));
    const ledger = await preparedFolder(folder);
    ledger.reads = await filesReadBy([draft.recipe], [], job);
    const planned = await ledger.replaceFolder(folder, (aside) => planChain(draft, aside, [], job));
    for (const message of planned.warnings) job.emit({ type: "warning", message });
    if (options.fetch) {
      const sweepRuns = (members ?? []).map((member) => ({ draft: member.draft }));
      await fetchAll([planned, ...(await dryPlan(sweepRuns, {}, job))], draft.recipe, job);
    }
    return { folder, plan: withUpShares(planned) as Plan };
  });
}
