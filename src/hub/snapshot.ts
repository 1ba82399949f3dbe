// One commit of a Hub repository, in the cache that Hugging Face's own tools use.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { unescape as unescapeUrl } from "node:querystring";
import { GainchainError, InputError, ifMissing } from "../support/errors.js";
import { filesUnder, writeDurably } from "../support/files/durable.js";
import type { Job } from "../support/job.js";
import { TransientError } from "../support/network/retry.js";
import { cacheFolder } from "../support/places.js";
import { shown } from "../support/words.js";
import { askHub, type Connection, hubLibrary, isOffline } from "./client.js";
import { hubCacheFolder, offlineVariable } from "./environment.js";
import {
  cacheListing,
  fetchListing,
  GIT_ID,
  type RemoteFile,
  type Repository,
  readCachedListing,
  readHubToolsListing,
} from "./listing.js";

/** The longest Retry-After that is waited out only to learn whether a cached branch has moved. */
const SHORT_WAIT_SECONDS = 10;

export interface Snapshot {
  repository: Repository;
  commit: string;
  folder: string;
  files: RemoteFile[];
}

export function folderName({ type, name }: Repository): string {
  return `${type}s--${name.replace("/", "--")}`;
}

export function notCached(what: string): InputError {
  return new InputError(
    `${what} isn't in ${hubCacheFolder()}, and ${offlineVariable()} is set. Run "gainchain prepare --fetch" with a network.`,
  );
}

/** Asks the Hub. Falls back on `cached` when offline, or when the Hub is out of reach for more than `longestWait`. */
async function askHubOrUseCache<Result>(
  what: string,
  job: Job,
  cached: Result | undefined,
  longestWait: number,
  request: (connection: Connection) => Promise<Result>,
): Promise<Result> {
  if (isOffline()) return cached ?? Promise.reject(notCached(what));
  const isWorthRetrying = ({ kind, retryAfterSeconds = 0 }: TransientError): boolean =>
    !cached || (kind === "answer" && retryAfterSeconds <= longestWait);
  return askHub(what, job, request, { isWorthRetrying }).catch((error) => {
    if (!(error instanceof TransientError && cached)) throw error;
    job.emit({ type: "warning", message: `${error.message} Using the cached copy.` });
    return cached;
  });
}

async function resolveCommit(repository: Repository, encoded: string, job: Job): Promise<string> {
  if (GIT_ID.test(encoded)) return encoded;
  const revision = unescapeUrl(encoded);
  // Git allows none of these in a name, and the name becomes a path in the cache.
  if (/\.\.|[\p{Cc}\s\\]/u.test(revision)) {
    throw new InputError(`${shown(encoded)} isn't a branch, a tag or a commit. Correct it after ${repository.name}@.`);
  }
  const reference = join(hubCacheFolder(), folderName(repository), "refs", revision);
  const storedCommit = (await readFile(reference, "utf8").catch(() => "")).trim();
  const cached = GIT_ID.test(storedCommit) ? storedCommit : undefined;
  const commit = await askHubOrUseCache(repository.name, job, cached, SHORT_WAIT_SECONDS, async (connection) => {
    const { modelInfo, datasetInfo } = await hubLibrary();
    const query = { ...connection, name: repository.name, revision, additionalFields: ["sha" as const] };
    return (await (repository.type === "model" ? modelInfo(query) : datasetInfo(query))).sha;
  });
  if (!GIT_ID.test(commit)) throw new GainchainError(`The Hub named no commit for ${repository.name}@${revision}.`);
  if (commit !== cached) await writeDurably(reference, commit);
  return commit;
}

/**
 * Pins `revision` to a commit and lists its files, without downloading any. When no listing can be had, the cached
 * files stand in for it if `cacheSuffices` says so: the cache holds only the files that someone asked for.
 */
export async function openSnapshot(
  repository: Repository,
  revision: string,
  job: Job,
  cacheSuffices: (cachedPaths: string[]) => boolean,
): Promise<Snapshot> {
  const commit = await resolveCommit(repository, revision, job);
  const home = join(hubCacheFolder(), folderName(repository));
  const snapshot = { repository, commit, folder: join(home, "snapshots", commit) };
  // A commit never changes, so its listing is asked for once.
  const listing = cacheFolder("hub", folderName(repository), `${commit}.json`);
  const cached = await readCachedListing(listing);
  const complete = cached?.isComplete ? cached.files : await readHubToolsListing(join(home, "trees", `${commit}.json`));
  if (complete) return { ...snapshot, files: complete };

  const paths = (await filesUnder(snapshot.folder).catch(ifMissing)) ?? [];
  const inCache = cacheSuffices(paths) ? paths.map((path) => ({ path, size: 0, blob: null, inLfs: false })) : undefined;
  // An incomplete listing is all that a data set of small files has, if it was fetched for a node with no network.
  const partial = repository.type === "dataset" && isOffline() ? cached?.files : undefined;
  if (isOffline() && !inCache && !partial && paths.length > 0)
    throw notCached(`The list of ${repository.name}'s files`);
  async function list(connection: Connection): Promise<RemoteFile[]> {
    const files = await fetchListing(repository, commit, connection);
    await cacheListing(listing, files);
    return files;
  }
  return { ...snapshot, files: await askHubOrUseCache(repository.name, job, inCache ?? partial, Infinity, list) };
}
