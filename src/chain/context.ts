import type { Step } from "../core/learner.js";
import type { ChainPlan } from "../core/plan.js";
import type { ManifestFile } from "../core/up-fields.js";
import type { EngineSettings } from "../engines/settings.js";
import type { EvaluationContext } from "../evaluate/context.js";
import type { MethodSettings } from "../learn/registry.js";
import type { PhaseGain } from "../report/gain.js";
import type { StoredRecipe } from "../store/run/records.js";
import type { Job } from "../support/job.js";

export type ChainEvent =
  /** From here on, `resume` on this folder continues this plan. */
  | { type: "plan"; folder: string; plan: ChainPlan<MethodSettings> & { data: ManifestFile } }
  /** Comes first for a recipe with `seeds` or `sweep`. Each of its runs then has a `plan` event of its own. */
  | { type: "sweep"; folder: string; runs: string[] }
  /** `phase` ends in " (reset)" for a phase's reset control. */
  | ({ type: "step"; phase: string; steps: number } & Step)
  | { type: "phase"; gain: PhaseGain };

/** What every part of a running chain works with. */
export interface Context extends EvaluationContext {
  recipe: EvaluationContext["recipe"] & StoredRecipe & { engine: EngineSettings };
  job: Job<ChainEvent>;
}
