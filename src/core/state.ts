// The state seam: all that a model has learned.

import { once } from "es-toolkit";
import type { TttConfig } from "../engines/contract.js";
import { folderOf, type PinnedModel } from "../hub/models.js";
import type { FileHashes } from "../support/files/hash.js";
import type { Job } from "../support/job.js";
import type { Memory } from "./memory.js";
import { type PlannedModel, promptedDigest } from "./plan.js";

/** A model's weights, wherever they are. */
export interface Checkpoint {
  digest: string;
  ttt: TttConfig | null;
  /** Finds or downloads its folder. Null once pruned. */
  locate: (() => Promise<string>) | null;
  /** Whether one of this run's phases wrote it. */
  isFromRun: boolean;
  /** For an exact state: the folder that its whole checkpoint will be written to. */
  whole?: string | undefined;
  /** Hashes of its files and any adapter's, as its phase recorded them. */
  sha256?: FileHashes | undefined;
  /** The model that this is, or was trained from, which says where the base now lies and how it is quantised. */
  origin?: PinnedModel | undefined;
  /** The recipe's chat template, where the folder doesn't hold it. */
  template?: string | undefined;
}

/** What a phase hands on. The stateless model's is the base checkpoint with an empty memory. */
export interface State {
  /** Names it in messages. */
  label: string;
  checkpoint: Checkpoint;
  memory: Memory;
}

/** A model that the run didn't train. It is fetched when first needed. */
export function stateOfModel(model: PlannedModel, label: string, job: Job): State {
  const locate = once(() => folderOf(model, job, true));
  const { ttt, template } = model;
  return {
    label,
    checkpoint: { digest: promptedDigest(model), ttt, locate, isFromRun: false, template, origin: model },
    memory: model.memory ?? {},
  };
}
