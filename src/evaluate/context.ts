import type { ChainPlan, PlannedPhase, Training } from "../core/plan.js";
import type { Session } from "../core/session.js";
import type { State } from "../core/state.js";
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

/** The states around one phase. */
export interface PhaseStates {
  phase: PlannedPhase;
  stateless: State;
  previous: State;
  state: State;
  steps: number;
  /** Where it tried several trainings, the one that won. */
  chosen?: Training | undefined;
  /** Trains the phase again from the base model. Undefined unless that is planned. */
  reset: (() => Promise<State>) | undefined;
}
