import type { Memory } from "../core/memory.js";
import type { Plan } from "../core/plan.js";
import type { Session } from "../core/session.js";
import type { TttConfig } from "../engines/contract.js";
import type { Step } from "../learn/method.js";
import type { Recipe } from "../recipe/schema.js";
import type { PhaseGain } from "../report/gain.js";
import type { RunFolder, TrainingFolder } from "../store/run-folder.js";
import type { Job } from "../support/job.js";

export type ChainEvent =
  /** From here on, `resume` on this folder continues this plan. */
  | { type: "plan"; folder: string; plan: Plan }
  /** Comes first for a recipe with `seeds` or `sweep`. Each of its runs then has a `plan` event of its own. */
  | { type: "sweep"; folder: string; runs: string[] }
  /** `phase` ends in " (reset)" for a phase's reset control. */
  | ({ type: "step"; phase: string; steps: number } & Step)
  | { type: "phase"; gain: PhaseGain };

/** A model's weights, wherever they are. */
export interface Checkpoint {
  /** Names it in messages. */
  label: string;
  digest: string;
  ttt: TttConfig | null;
  /** Finds or downloads its folder. Null once pruned. */
  locate: (() => Promise<string>) | null;
}

/** What a phase hands on. The stateless model's has the base weights and an empty memory. */
export interface State extends Checkpoint {
  memory: Memory;
  /** The training whose weights these are, if it is one of this run's. */
  folder?: TrainingFolder | undefined;
}

/** What every part of a running chain works with. */
export interface Context {
  folder: RunFolder;
  recipe: Recipe;
  plan: Plan;
  session: Session;
  /** Where the runs of a sweep keep what they have in common. */
  shared: string | undefined;
  job: Job<ChainEvent>;
}
