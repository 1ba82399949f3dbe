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
import { askHub, type Connection, isOffline, library } from "./client.js";
import { hubCacheFolder, offlineVariable } from "./environment.js";
import {
  askForListing,
  GIT_ID,
  keepListing,
  keptListing,
  listingOfOtherTools,
  type RemoteFile,
  type Repository,
} from "./listing.js";

/** A rate limit that lasts longer isn't waited out to learn whether a branch that is cached has moved. */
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

/** Asks the Hub, unless it is off limits, or out of reach for more than `longestWait` when the cache has an answer. */
async function askOrRecall<Result>(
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

async function resolveCommit(repository: Repository, written: string, job: Job): Promise<string> {
  if (GIT_ID.test(written)) return written;
  const revision = unescapeUrl(written);
  // Git allows none of these in a name, and the name becomes a path in the cache.
  if (/\.\.|[\p{Cc}\s\\]/u.test(revision)) {
    throw new InputError(`${shown(written)} isn't a branch, a tag or a commit. Correct it after ${repository.name}@.`);
  }
  const reference = join(hubCacheFolder(), folderName(repository), "refs", revision);
  const known = (await readFile(reference, "utf8").catch(() => "")).trim();
  const cached = GIT_ID.test(known) ? known : undefined;
  const commit = await askOrRecall(repository.name, job, cached, SHORT_WAIT_SECONDS, async (connection) => {
    const { modelInfo, datasetInfo } = await library();
    const query = { ...connection, name: repository.name, revision, additionalFields: ["sha" as const] };
    return (await (repository.type === "model" ? modelInfo(query) : datasetInfo(query))).sha;
  });
  if (!GIT_ID.test(commit)) throw new GainchainError(`The Hub named no commit for ${repository.name}@${revision}.`);
  if (commit !== cached) await writeDurably(reference, commit);
  return commit;
}

/**
 * Pins `revision` to a commit and lists its files, without downloading any. The cache holds only the files that
 * someone asked for, so they stand in for a listing that can't be had only if `suffice` says that they will do.
 */
export async function openSnapshot(
  repository: Repository,
  revision: string,
  job: Job,
  suffice: (cachedPaths: string[]) => boolean,
): Promise<Snapshot> {
  const commit = await resolveCommit(repository, revision, job);
  const home = join(hubCacheFolder(), folderName(repository));
  const snapshot = { repository, commit, folder: join(home, "snapshots", commit) };
  // A commit never changes, so its listing is asked for once.
  const listing = cacheFolder("hub", folderName(repository), `${commit}.json`);
  const kept = await keptListing(listing);
  const sure = kept?.isSure ? kept.files : await listingOfOtherTools(join(home, "trees", `${commit}.json`));
  if (sure) return { ...snapshot, files: sure };

  const paths = (await filesUnder(snapshot.folder).catch(ifMissing)) ?? [];
  const inCache = suffice(paths) ? paths.map((path) => ({ path, size: 0, blob: null, inLfs: false })) : undefined;
  // An unsure listing is all that a data set of small files has, if it was fetched for a node with no network.
  const unsure = repository.type === "dataset" && isOffline() ? kept?.files : undefined;
  if (isOffline() && !inCache && !unsure && paths.length > 0) throw notCached(`The list of ${repository.name}'s files`);
  const files = await askOrRecall(
    repository.name,
    job,
    inCache ?? unsure,
    Number.POSITIVE_INFINITY,
    async (connection) => {
      const found = await askForListing(repository, commit, connection);
      await keepListing(listing, found);
      return found;
    },
  );
  return { ...snapshot, files };
}
