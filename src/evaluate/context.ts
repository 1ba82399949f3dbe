import type { ChainPlan } from "../core/plan.js";
import type { Session } from "../core/session.js";
import type { PreparedTask } from "../core/task.js";
import type { RunFolder } from "../store/run/run-folder.js";
import type { Job } from "../support/job.js";
import type { EvaluateSettings } from "./settings.js";

/** What evaluating a run's states works with. */
export interface EvaluationContext {
  folder: RunFolder;
  plan: ChainPlan;
  task: PreparedTask;
  recipe: { seed: number; evaluate: EvaluateSettings; checkpoints: { dtype: string } };
  session: Session;
  /** Where the runs of a sweep keep what they have in common. */
  shared: string | undefined;
  job: Job;
}
