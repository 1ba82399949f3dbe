// Brings a snapshot's files into the cache, each checked against its listed size and hash.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { copyFile, type FileHandle, mkdir, open, rename, stat, symlink } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { codeOf, GainchainError, InputError, ifMissing } from "../support/errors.js";
import { remove, sync } from "../support/files/durable.js";
import { hashBytes } from "../support/files/hash.js";
import { announceWait, withLock } from "../support/files/lock.js";
import { type Job, meter } from "../support/job.js";
import { askHub, type Connection, isOffline } from "./client.js";
import { hubCacheFolder, isOn } from "./environment.js";
import type { RemoteFile } from "./listing.js";
import { folderName, notCached, type Snapshot } from "./snapshot.js";

const PARTIAL_CONTENT = 206;

async function sizeOf(path: string): Promise<number | undefined> {
  return (await stat(path).catch(ifMissing))?.size;
}

function blobId(path: string, file: RemoteFile, job: Job): Promise<string> {
  const hash = createHash(file.blob?.length === 64 ? "sha256" : "sha1");
  if (!file.inLfs) hash.update(`blob ${file.size}\0`);
  return hashBytes(path, job, hash);
}

/** Continues from whatever an earlier try, or an earlier run, left in `partial`. */
async function download({ repository, commit }: Snapshot, file: RemoteFile, partial: string, job: Job): Promise<void> {
  const path = file.path.split("/").map(encodeURIComponent).join("/");
  const address = `${repository.type === "model" ? "" : "datasets/"}${repository.name}/resolve/${commit}/${path}`;
  let furthest = 0;

  async function getRest({ fetch, hubUrl, resetRetries }: Connection, handle: FileHandle): Promise<void> {
    const offset = (await handle.stat()).size;
    if (offset >= file.size) return;
    const response = await fetch(`${hubUrl}/${address}`, { headers: offset > 0 ? { range: `bytes=${offset}-` } : {} });
    // A server may ignore the range, and send the whole file.
    let done = response.status === PARTIAL_CONTENT ? offset : 0;
    const report = meter(job, `Downloading ${file.path}`, "bytes", file.size, done);
    for await (const piece of response.body ?? []) {
      if (done === 0) await handle.truncate();
      await handle.appendFile(piece);
      done += piece.length;
      if (done > file.size) return;
      // Getting the same bytes again isn't progress, or a file that always breaks at one place would be retried for
      // ever.
      if (done > furthest) resetRetries();
      furthest = Math.max(furthest, done);
      report(done);
    }
    if (done < file.size) throw new Error(`got ${done} of ${file.size} bytes`);
  }

  async function attempt(connection: Connection): Promise<void> {
    const handle = await open(partial, "a");
    await getRest(connection, handle).finally(() => handle.close());
  }

  async function check(): Promise<void> {
    if ((await blobId(partial, file, job)) === file.blob) return;
    await remove(partial);
    throw new Error("what arrived doesn't have the listed size and hash");
  }

  await askHub(`${repository.name}/${file.path}`, job, attempt, { check });
  await sync(partial);
}

/** False where links are turned off, or the file system has none. */
async function link(blob: string, pointer: string): Promise<boolean> {
  if (isOn("HF_HUB_DISABLE_SYMLINKS")) return false;
  try {
    await symlink(relative(dirname(pointer), blob), pointer);
    return true;
  } catch (error) {
    if (["EPERM", "ENOTSUP", "ENOSYS"].includes(codeOf(error) ?? "")) return false;
    throw error;
  }
}

async function place(snapshot: Snapshot, file: RemoteFile, blob: string, job: Job): Promise<void> {
  const pointer = join(snapshot.folder, file.path);
  const partial = `${blob}.gainchain.incomplete`;
  // The process that held the lock may have downloaded the file.
  if ((await sizeOf(pointer)) === file.size) return;
  for (const folder of [dirname(blob), dirname(pointer)]) await mkdir(folder, { recursive: true });
  const isNew = (await sizeOf(blob)) !== file.size;
  if (isNew) {
    await download(snapshot, file, partial, job);
    await rename(partial, blob);
  }
  await remove(pointer);
  if (await link(blob, pointer)) return;
  // Another snapshot may link to a blob that was there before.
  if (!isNew) await copyFile(blob, partial);
  await rename(isNew ? blob : partial, pointer);
}

/** Makes sure that the named files are whole in the snapshot's folder. */
export async function fetchFiles(snapshot: Snapshot, paths: readonly string[], job: Job): Promise<void> {
  const { repository, commit, folder } = snapshot;
  const listed = new Map(snapshot.files.map((file) => [file.path, file]));
  for (const path of paths) {
    const file = listed.get(path);
    const pointer = join(folder, path);
    if (file && (file.blob ? (await sizeOf(pointer)) === file.size : existsSync(pointer))) continue;
    if (isOffline()) throw notCached(`A whole ${path} of ${repository.name}`);
    if (snapshot.files.some(({ blob }) => blob === null)) {
      throw new GainchainError(
        `${path} of ${repository.name} isn't in ${hubCacheFolder()}, and the Hub is out of reach.`,
      );
    }
    if (!file?.blob) throw new InputError(`${repository.name} has no ${path} at commit ${commit}.`);
    const blob = join(folder, "../../blobs", file.blob);
    const lock = join(hubCacheFolder(), ".locks", folderName(repository), `${file.blob}.gainchain.lock`);
    await withLock(lock, job, announceWait(job, `downloading ${path}`), () => place(snapshot, file, blob, job));
  }
}
