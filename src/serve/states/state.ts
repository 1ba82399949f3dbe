// One state that a server answers from: its weights, memory and retrieval, which are never changed or mixed with another's.

import { promptedDigest } from "../../core/plan.js";
import { publicName } from "../../hub/models.js";
import type { LearnerRecord } from "../../store/learners/records.js";
import { digest } from "../../support/files/hash.js";
import type { ServedFiles } from "../host.js";
import type { ServedLearnerConfig } from "../learners/config.js";
import type { ServedModel } from "../model.js";

const NAMED_DIGITS = 8;

/** A state as a learner records it. */
export type Origin = Pick<LearnerRecord, "model" | "usage" | "run">;

export interface ServedState {
  key: string;
  origin: Origin;
  model: ServedModel;
  /** How learners learn on it, if the server has any. */
  config: ServedLearnerConfig | undefined;
  files: ServedFiles;
  /** Whether a second state of its size would fit on the device. */
  leavesRoom: boolean;
  /** Lets go of its files. */
  close(): Promise<void>;
}

/** A hash of all that a state's answers depend on. */
export function keyOf({ model, usage }: Origin): string {
  const { retrieval } = (usage as { memory: { retrieval?: object } } | null)?.memory ?? {};
  return digest([promptedDigest(model), retrieval ?? null]);
}

/** The hash tells a phase from one that has replaced it. */
export function nameOf(origin: Origin): string {
  return `${origin.run?.phase ?? publicName(origin.model)}@${keyOf(origin).slice(0, NAMED_DIGITS)}`;
}
