// The files that one training leaves: its checkpoint, its adapter and its record.

import { isEmpty, memoryText } from "../core/memory.js";
import type { Checkpoint } from "../core/state.js";
import type { TttConfig } from "../engines/contract.js";
import { writeChecksummed } from "../support/checksummed.js";
import { remove, writeFolder, writeIfChanged } from "../support/durable.js";
import { digest, type FileHashes, hashFiles } from "../support/hash.js";
import type { Job } from "../support/job.js";
import type { PhaseRecord } from "./records.js";
import type { TrainingFolder } from "./run-folder.js";

function under(prefix: string, hashes: FileHashes): FileHashes {
  return Object.fromEntries(Object.entries(hashes).map(([file, hash]) => [`${prefix}/${file}`, hash]));
}

/** `fill` gets an empty folder for the checkpoint and, if `withAdapter`, another for the adapter. */
export async function writeCheckpoint<Result>(
  folder: TrainingFolder,
  withAdapter: boolean,
  fill: (model: string, adapter?: string) => Promise<Result>,
  job: Job,
): Promise<Result & { digest: string; sha256: FileHashes }> {
  const result = await writeFolder(folder.model, (model) =>
    withAdapter ? writeFolder(folder.adapter, (adapter) => fill(model, adapter)) : fill(model),
  );
  const model = await hashFiles(folder.model, job);
  const adapter = withAdapter ? await hashFiles(folder.adapter, job) : {};
  return { ...result, digest: digest(model), sha256: { ...under("model", model), ...under("adapter", adapter) } };
}

export function ownCheckpoint(folder: TrainingFolder, hash: string, ttt: TttConfig | null, pruned = false): Checkpoint {
  return { digest: hash, ttt, locate: pruned ? null : async () => folder.model, isOwn: true };
}

/** From here on the training counts as finished. */
export function recordTraining(folder: TrainingFolder, record: PhaseRecord): Promise<void> {
  return writeChecksummed(folder.record, record);
}

/** Follows the record. It is repeated on every resume, since a crash may have come in between. */
export async function tidyTraining(folder: TrainingFolder, { pruned, memory }: PhaseRecord): Promise<void> {
  for (const left of [folder.states, ...(pruned ? [folder.model] : [])]) await remove(left);
  if (!isEmpty(memory)) await writeIfChanged(folder.memory, memoryText(memory));
}

export async function removeTraining(folder: TrainingFolder): Promise<void> {
  // The record first, so that a crash leaves an unfinished phase and not a damaged one.
  await remove(folder.record);
  await remove(folder.root);
}
