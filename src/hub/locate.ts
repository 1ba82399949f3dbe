// The files of one folder or one Hub repository.
import { existsSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import {
  adapterFiles,
  COMPANION_FILES,
  checkpointFiles,
  holdsAdapter,
  isNamedTemplate,
  SINGLE_WEIGHTS_FILE,
  shardsInIndex,
  USAGE_FILE,
  WEIGHTS_INDEX_FILE,
} from "../engines/checkpoint/files.js";
import { ADAPTER_CONFIG_FILE } from "../engines/checkpoint/peft-config.js";
import { KEPT_STATE_FILES } from "../engines/checkpoint/state-files.js";
import type { PinnedBase } from "../engines/contract.js";
import { InputError } from "../support/errors.js";
import { digest, hashFiles } from "../support/files/hash.js";
import type { Job } from "../support/job.js";
import { resolveFrom } from "../support/places.js";
import { isOffline } from "./client.js";
import { fetchFiles } from "./download.js";
import { hubCacheFolder } from "./environment.js";
import { folderName, openSnapshot } from "./snapshot.js";

const HUB_ID = /^(\w[\w.-]*\/\w[\w.-]*)(?:@(\w[\w.%+-]*(?:\/\w[\w.%+-]*)*))?$/;

/** Where runs and learners go by default. */
const OUTPUT_FOLDERS = ["checkpoints", "learners"];

export interface Located extends PinnedBase {
  folder: string;
}

/**
 * A folder wins over a Hub id of the same spelling. So does a missing folder whose parent exists, so that no private
 * path is sent to the Hub, unless the name has a revision or has been downloaded before.
 */
export function modelSource(spelling: string, relativeTo: string): string {
  const folder = resolveFrom(relativeTo, spelling);
  const [, name, revision] = spelling.match(HUB_ID) ?? [];
  if (!name || existsSync(folder)) return folder;
  if (revision || existsSync(join(hubCacheFolder(), folderName({ type: "model", name })))) return spelling;
  return OUTPUT_FOLDERS.includes(dirname(spelling)) || existsSync(dirname(folder)) ? folder : spelling;
}

export function withoutRevision(source: string): string {
  return source.match(HUB_ID)?.[1] ?? source;
}

/** Downloads an adapter whole, and a checkpoint's weights only if `weights` is set. */
export async function locateFiles(
  source: string,
  job: Job,
  { weights, revision }: { weights: boolean; revision?: string | null | undefined },
): Promise<Located> {
  if (isAbsolute(source)) {
    if (!existsSync(source)) {
      throw new InputError(
        `There is no folder ${source}. Name a checkpoint's folder, or a Hub id as OWNER/NAME or OWNER/NAME@main.`,
      );
    }
    const hashes = await hashFiles(source, job, await checkpointFiles(source));
    return { source, revision: null, digest: digest(hashes), folder: source };
  }
  const [, name = source, asked = "main"] = source.match(HUB_ID) ?? [];
  // Offline, planning needs no weights. Online, a cache without them is no reason to stop asking the Hub.
  const cacheSuffices = (cached: string[]): boolean =>
    (isOffline() && cached.includes(ADAPTER_CONFIG_FILE)) ||
    (cached.includes("config.json") &&
      (isOffline() || cached.includes(SINGLE_WEIGHTS_FILE) || cached.includes(WEIGHTS_INDEX_FILE)));
  const snapshot = await openSnapshot({ type: "model", name }, revision ?? asked, job, cacheSuffices);
  const has = (path: string): boolean => snapshot.files.some((file) => file.path === path);
  const single = has(SINGLE_WEIGHTS_FILE);
  const adapter = holdsAdapter(has);
  if (!single && !adapter && !has(WEIGHTS_INDEX_FILE) && !isOffline()) {
    throw new InputError(`${name} has no safetensors weights. No others are loaded, since they can run code.`);
  }
  const templates = snapshot.files.map(({ path }) => path).filter(isNamedTemplate);
  const required = adapter
    ? adapterFiles(has, name)
    : ["config.json", ...[...COMPANION_FILES, ...KEPT_STATE_FILES].filter(has)];
  await fetchFiles(snapshot, [...required, ...[USAGE_FILE].filter(has), ...templates], job);
  if (weights && !adapter) {
    const sharded = !single && has(WEIGHTS_INDEX_FILE);
    await fetchFiles(snapshot, [sharded ? WEIGHTS_INDEX_FILE : SINGLE_WEIGHTS_FILE], job);
    if (sharded) await fetchFiles(snapshot, await shardsInIndex(snapshot.folder), job);
  }
  return { source, revision: snapshot.commit, digest: digest([name, snapshot.commit]), folder: snapshot.folder };
}
