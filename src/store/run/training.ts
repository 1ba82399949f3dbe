// The files that one training leaves: its checkpoint, its adapter, its record and its trials' results.

import { join } from "node:path";
import { mapKeys, range } from "es-toolkit";
import type { UsedResult } from "../../core/learner.js";
import { isEmpty, memoryText } from "../../core/memory.js";
import type { Checkpoint, State } from "../../core/state.js";
import type { ExportResult } from "../../engines/contract.js";
import { checksummedText, readChecksummed } from "../../support/files/checksummed.js";
import { filesUnder, removeHalfWritten, sync } from "../../support/files/durable.js";
import { digest, type FileHashes, hashFiles } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import type { PhaseRecord } from "./records.js";
import type { TrainingFolder } from "./run-folder.js";
import { hasExactState } from "./whole-checkpoint.js";

function under(prefix: string, hashes: FileHashes): FileHashes {
  return mapKeys(hashes, (_, file) => `${prefix}/${file}`);
}

/** Hashes the files of a temporary folder, and fsyncs them meanwhile. Files with a `known` hash are not read. */
async function hashesOf(aside: string, known: FileHashes, job: Job): Promise<FileHashes> {
  const files = (await filesUnder(aside)).filter((file) => !known[file]);
  const [hashes] = await Promise.all([hashFiles(aside, job, files), ...files.map((file) => sync(join(aside, file)))]);
  return Object.fromEntries(Object.entries({ ...known, ...hashes }).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** `fill` gets an empty folder for the state and, if `withAdapter`, another for the adapter. */
export async function writeCheckpoint(
  { folder, parent }: { folder: TrainingFolder; parent: State },
  { isExact, withAdapter }: { isExact: boolean; withAdapter: boolean },
  fill: (state: string, adapter?: string) => Promise<ExportResult>,
  job: Job,
): Promise<{ updateKept: number | null; digest: string; sha256: FileHashes }> {
  const { ledger } = folder;
  const { sha256: parents = {}, whole } = parent.checkpoint;
  async function filled(state: string, adapter?: string) {
    const { updateKept, linked = {} } = await fill(state, adapter);
    const known = Object.entries(linked).map(([file, name]) => [file, parents[`${whole ? "exact" : "model"}/${name}`]]);
    const [ofState, ofAdapter] = await Promise.all([
      hashesOf(state, Object.fromEntries(known), job),
      adapter ? hashesOf(adapter, {}, job) : {},
    ]);
    const sha256 = { ...under(isExact ? "exact" : "model", ofState), ...under("adapter", ofAdapter) };
    return { updateKept, digest: digest(ofState), sha256 };
  }
  // What an earlier training left here would pass for this one's.
  await ledger.remove(folder.wholeRecord, isExact ? folder.model : folder.exact);
  return ledger.replaceFolder(isExact ? folder.exact : folder.model, (state) =>
    withAdapter ? ledger.replaceFolder(folder.adapter, (adapter) => filled(state, adapter)) : filled(state),
  );
}

export function phaseCheckpoint(
  { folder, parent }: { folder: TrainingFolder; parent: State },
  checkpoint: Pick<Checkpoint, "digest" | "ttt"> & { sha256: FileHashes },
  pruned = false,
): Checkpoint {
  const whole = hasExactState(checkpoint) ? folder.model : undefined;
  const locate = async (): Promise<string> => (whole ? folder.exact : folder.model);
  return { ...checkpoint, locate: pruned ? null : locate, whole, isFromRun: true, origin: parent.checkpoint.origin };
}

/** What pruning deletes. Where the adapter is the checkpoint, its two folders share their one large file. */
export function prunedFolders(folder: TrainingFolder, record: PhaseRecord | undefined): string[] {
  return record?.identity.handOver ? [folder.model, folder.adapter] : [folder.wholeRecord, folder.model, folder.exact];
}

/** A phase that has no checkpoint of its own hands on its parent's. */
export function stateOfRecord(
  { label, folder, parent }: { label: string; folder: TrainingFolder; parent: State },
  { digest, sha256, identity, ttt = identity.setup.ttt, pruned, memory }: PhaseRecord,
): State {
  const checkpoint = digest ? phaseCheckpoint({ folder, parent }, { digest, sha256, ttt }, pruned) : parent.checkpoint;
  return { label, checkpoint, memory };
}

/** From here on the training counts as finished. */
export async function recordTraining(folder: TrainingFolder, record: PhaseRecord): Promise<void> {
  await folder.ledger.write(folder.record, checksummedText(record));
}

/** Cleans up once the record is written. It is repeated on every resume, since a crash may have come in between. */
export async function tidyTraining(folder: TrainingFolder, record: PhaseRecord, trials: number): Promise<void> {
  const { pruned, memory, digest } = record;
  await removeLeftovers(folder);
  for (const index of range(trials)) await removeStates(folder.trial(index, trials));
  // A refused phase was converted in order to be judged.
  if (!digest) await folder.ledger.remove(folder.exact, folder.model, folder.adapter);
  else if (pruned) await folder.ledger.remove(...prunedFolders(folder, record));
  if (!isEmpty(memory)) await folder.ledger.write(folder.memory, memoryText(memory));
}

export async function removeStates({ root, states, ledger }: TrainingFolder): Promise<void> {
  for (const folder of [root, states]) await removeHalfWritten(folder);
  await ledger.remove(states);
}

export async function removeTraining(folder: TrainingFolder): Promise<void> {
  // The record first, so that a crash leaves an unfinished phase and not a damaged one.
  await folder.ledger.remove(folder.record);
  await removeLeftovers(folder);
  await folder.ledger.remove(folder.root);
}

async function removeLeftovers({ root, states, model, adapter, ledger }: TrainingFolder): Promise<void> {
  for (const folder of [root, states]) await removeHalfWritten(folder);
  // As the first release named them.
  await ledger.remove(`${model}.partial`, `${adapter}.partial`);
}

export interface TrialResult {
  outcome: "finished" | "stopped early" | "dropped" | "diverged";
  /** The step whose state was scored. */
  step: number | null;
  /** The score of each candidate: higher is better. Null unless the candidate was scored. */
  merits: (number | null)[];
}

/** candidates.json, which is rewritten as each trial ends. */
export interface TrialLog {
  /** The id of the phase's training. */
  id: string;
  trials: TrialResult[];
  /** The stored answers to validation rows that the choice and the gate used. */
  used: UsedResult[];
}

export async function readTrialLog(folder: TrainingFolder, id: string): Promise<TrialLog> {
  const log = await readChecksummed<TrialLog>(folder.trials);
  return log?.id === id ? log : { id, trials: [], used: [] };
}

export async function writeTrialLog(folder: TrainingFolder, log: TrialLog): Promise<void> {
  await folder.ledger.write(folder.trials, checksummedText(log));
}
