// One commit of a Hub repository, in the cache that Hugging Face's own tools use.
import { createHash } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readFile, rename, stat, symlink } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { readChecksummed, writeChecksummed } from "../support/checksummed.js";
import { filesUnder, remove, sync, writeDurably } from "../support/durable.js";
import { GainchainError, InputError, ifMissing } from "../support/errors.js";
import { hashBytes } from "../support/hash.js";
import { type Job, meter } from "../support/job.js";
import { announceWait, withLock } from "../support/lock.js";
import { cacheFolder } from "../support/places.js";
import { askHub, type Connection, HubUnreachableError, hubCacheFolder, isOffline } from "./client.js";

const COMMIT = /^[0-9a-f]{40}$/;
const BLOB_ID = /^([0-9a-f]{40}|[0-9a-f]{64})$/;

export interface Repository {
  type: "model" | "dataset";
  name: string;
}

interface RemoteFile {
  path: string;
  size: number;
  /** SHA-256 for a file in LFS, else git's own id. Null where only the cache could be asked. */
  blob: string | null;
}

export interface Snapshot {
  repository: Repository;
  commit: string;
  folder: string;
  files: RemoteFile[];
}

// Loaded on use: it is large, and a resumed run seldom needs it.
const library = (): Promise<typeof import("@huggingface/hub")> => import("@huggingface/hub");

function folderName({ type, name }: Repository): string {
  return `${type}s--${name.replace("/", "--")}`;
}

function notCached(what: string): InputError {
  return new InputError(
    `${what} isn't in ${hubCacheFolder()}, and HF_HUB_OFFLINE is set. Run "gainchain prepare --fetch" with a network.`,
  );
}

/** Asks the Hub, unless it is off limits, or out of reach when the cache has an answer. */
async function askOrRecall<Result>(
  what: string,
  job: Job,
  cached: Result | undefined,
  request: (connection: Connection) => Promise<Result>,
): Promise<Result> {
  if (isOffline()) return cached ?? Promise.reject(notCached(what));
  return askHub(what, job, request, cached ? 0 : undefined).catch((error) => {
    if (!(error instanceof HubUnreachableError && cached)) throw error;
    job.emit({ type: "warning", message: `${error.message} Using the cached copy.` });
    return cached;
  });
}

async function resolveCommit(repository: Repository, revision: string, job: Job): Promise<string> {
  if (COMMIT.test(revision)) return revision;
  const reference = join(hubCacheFolder(), folderName(repository), "refs", revision);
  const cached = (await readFile(reference, "utf8").catch(ifMissing))?.trim();
  const commit = await askOrRecall(repository.name, job, cached, async (connection) => {
    const { modelInfo, datasetInfo } = await library();
    const query = { ...connection, name: repository.name, revision, additionalFields: ["sha" as const] };
    return (await (repository.type === "model" ? modelInfo(query) : datasetInfo(query))).sha;
  });
  if (!COMMIT.test(commit)) throw new GainchainError(`The Hub named no commit for ${repository.name}@${revision}.`);
  if (commit !== cached) await writeDurably(reference, commit);
  return commit;
}

async function filesInCache(folder: string): Promise<RemoteFile[] | undefined> {
  const paths = await filesUnder(folder).catch(ifMissing);
  return paths?.map((path) => ({ path, size: 0, blob: null }));
}

/** Pins `revision` to a commit and lists its files, without downloading any. */
export async function openSnapshot(repository: Repository, revision: string, job: Job): Promise<Snapshot> {
  const commit = await resolveCommit(repository, revision, job);
  const folder = join(hubCacheFolder(), folderName(repository), "snapshots", commit);
  // A commit never changes, so its listing is asked for once.
  const listing = cacheFolder("hub", folderName(repository), `${commit}.json`);
  const files =
    (await readChecksummed<{ files: RemoteFile[] }>(listing))?.files ??
    (await askOrRecall(repository.name, job, await filesInCache(folder), async (connection) => {
      const found: RemoteFile[] = [];
      const query = { ...connection, repo: repository, revision: commit, recursive: true };
      for await (const { type, path, size, lfs, oid } of (await library()).listFiles(query)) {
        const blob = lfs?.oid ?? oid ?? "";
        // Both become paths in the cache.
        if (type === "file" && BLOB_ID.test(blob) && !path.split("/").includes("..")) found.push({ path, size, blob });
      }
      await writeChecksummed(listing, { files: found }).catch(() => {});
      return found;
    }));
  return { repository, commit, folder, files };
}

async function sizeOf(path: string): Promise<number | undefined> {
  return (await stat(path).catch(ifMissing))?.size;
}

async function blobId(path: string, file: RemoteFile, job: Job): Promise<string> {
  if (file.blob?.length === 64) return hashBytes(path, job);
  return createHash("sha1")
    .update(`blob ${file.size}\0`)
    .update(await readFile(path))
    .digest("hex");
}

/** Continues from whatever an earlier try left. */
async function download(snapshot: Snapshot, file: RemoteFile, blob: string, job: Job): Promise<void> {
  const partial = `${blob}.gainchain.incomplete`;
  await askHub(`${snapshot.repository.name}/${file.path}`, job, async (connection) => {
    const { repository: repo, commit } = snapshot;
    const path = file.path.split("/").map(encodeURIComponent).join("/");
    const url = `${connection.hubUrl}/${repo.type === "model" ? "" : "datasets/"}${repo.name}/resolve/${commit}/${path}`;
    // The listing has told us all this. Left to ask again, the library needs headers that mirrors often drop.
    const downloadInfo = { url, size: file.size, etag: basename(blob) };
    const remote = await (await library()).downloadFile({ ...connection, repo, path: file.path, downloadInfo });
    if (!remote) throw new Error("the file is listed but not served");
    let done = (await sizeOf(partial)) ?? 0;
    const report = meter(job, `Downloading ${file.path}`, "bytes", file.size, done);
    async function* counted(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
      for await (const piece of pieces) {
        yield piece;
        done += piece.length;
        report(done);
      }
    }
    if (done < file.size) {
      const rest = (done > 0 ? remote.slice(done) : remote).stream();
      await pipeline(counted(rest), createWriteStream(partial, { flags: "a" }));
    }
    if (done < file.size) throw new Error(`got ${done} of ${file.size} bytes`);
    if ((await blobId(partial, file, job)) !== file.blob) {
      await remove(partial);
      throw new Error("what arrived doesn't have the listed size and hash");
    }
  });
  await sync(partial);
  await rename(partial, blob);
}

/** Makes sure that the named files are whole in the snapshot's folder. */
export async function fetchFiles(snapshot: Snapshot, paths: readonly string[], job: Job): Promise<void> {
  for (const path of paths) {
    const file = snapshot.files.find((listed) => listed.path === path);
    const pointer = join(snapshot.folder, path);
    if (file && (file.blob ? (await sizeOf(pointer)) === file.size : existsSync(pointer))) continue;
    if (isOffline()) throw notCached(`A whole ${path} of ${snapshot.repository.name}`);
    if (!file?.blob) throw new InputError(`${snapshot.repository.name} has no ${path} at commit ${snapshot.commit}.`);
    const blob = join(snapshot.folder, "../../blobs", file.blob);
    const lock = join(hubCacheFolder(), ".locks", folderName(snapshot.repository), `${file.blob}.gainchain.lock`);
    await withLock(lock, job, announceWait(job, `downloading ${path}`), async () => {
      for (const folder of [dirname(blob), dirname(pointer)]) await mkdir(folder, { recursive: true });
      if ((await sizeOf(blob)) !== file.size) await download(snapshot, file, blob, job);
      await remove(pointer);
      await symlink(relative(dirname(pointer), blob), pointer);
    });
  }
}
