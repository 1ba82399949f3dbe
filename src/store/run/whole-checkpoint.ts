// A phase's whole checkpoint, which is made from its exact state and can be made again.

import { link, lstat, rename } from "node:fs/promises";
import { join } from "node:path";
import { CHANGES_FILE } from "../../engines/checkpoint/exact-state.js";
import type { WholeWritten } from "../../engines/contract.js";
import { ifMissing } from "../../support/errors.js";
import { checksummedText, readChecksummed } from "../../support/files/checksummed.js";
import { ASIDE_SUFFIX, filesUnder } from "../../support/files/durable.js";
import { type FileHashes, findDamage, hashFile } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import type { TrainingFolder } from "./run-folder.js";

/** model.json. Its hashes are of all the files in model/. */
export interface WholeRecord extends WholeWritten {
  /** The digest of the state that it was made from. */
  state: string;
}

/** If not, the files in model/ are themselves the state, as they are for adapters and in runs of earlier releases. */
export function hasExactState({ sha256 }: { sha256: FileHashes }): boolean {
  return `exact/${CHANGES_FILE}` in sha256;
}

/** Undefined if no whole checkpoint has been written for this state, or it has been evicted. */
export async function findWhole(
  folder: TrainingFolder,
  state: string | null,
  job: Job,
): Promise<(WholeRecord & { damage: string | undefined }) | undefined> {
  const record = await readChecksummed<WholeRecord>(folder.wholeRecord);
  return record?.state === state
    ? { ...record, damage: await findDamage(folder.model, record.sha256, job) }
    : undefined;
}

/** A failure, as on a file system without hard links, costs only disk space. */
async function replaceByLink(path: string, equal: string): Promise<void> {
  await link(equal, path + ASIDE_SUFFIX).then(
    () => rename(path + ASIDE_SUFFIX, path),
    () => {},
  );
}

/** `fill` gets an empty folder. Shards that equal those of the `previous` checkpoint become hard links to them. */
export async function writeWhole(
  folder: TrainingFolder,
  state: string,
  previous: { folder: TrainingFolder; sha256: FileHashes } | undefined,
  fill: (aside: string) => Promise<WholeWritten>,
  job: Job,
): Promise<WholeRecord> {
  await removeWhole(folder);
  const record = await folder.ledger.replaceFolder(folder.model, async (aside) => {
    const result = await fill(aside);
    const sha256: FileHashes = {};
    for (const file of await filesUnder(aside)) {
      sha256[file] = result.sha256[file] ?? (await hashFile(join(aside, file), job));
      if (file.endsWith(".safetensors") && previous?.sha256[file] === sha256[file])
        await replaceByLink(join(aside, file), join(previous.folder.model, file));
    }
    return { state, updateKept: result.updateKept, distance: result.distance, sha256 };
  });
  await folder.ledger.write(folder.wholeRecord, checksummedText(record));
  return record;
}

/** False if the recipe reads the whole checkpoint, or if the user has moved it and left a link. */
export async function isEvictable({ model, ledger }: TrainingFolder): Promise<boolean> {
  return Boolean((await lstat(model).catch(ifMissing))?.isDirectory()) && !(await ledger.firstRead(model));
}

export async function removeWhole({ wholeRecord, model, ledger }: TrainingFolder): Promise<void> {
  // The record first, or a crash in between would look like damage.
  await ledger.remove(wholeRecord, model);
}
