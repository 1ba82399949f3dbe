// Evaluation while a phase trains.

import type { Example, LearnerSnapshot } from "../core/learner.js";
import type { TrainedPhase } from "../core/plan.js";
import type { LoadedModel } from "../core/session.js";
import type { State } from "../core/state.js";

export interface Moment {
  snapshot: LearnerSnapshot;
  /** For each of the phase's steps. */
  batches: Example[][];
  /** Holds the learner's weights. */
  loaded: LoadedModel;
}

/** Called before the first step that is taken, and after each. It may ask the engine, but changes nothing. */
export type Observer = (moment: Moment) => Promise<void>;

/** This state exists only in the engine and the learner, for a moment. Its name stands for its memory too. */
export function inPassing({ name, training }: Pick<TrainedPhase, "name" | "training">, moment: string): State {
  const checkpoint = {
    digest: `${training.id} ${moment}`,
    ttt: training.identity.setup.ttt,
    locate: null,
    isFromRun: true,
  };
  return { label: `${name} ${moment}`, checkpoint, memory: {} };
}
