// The files of one commit: as the Hub lists them, or from a cached listing.
import { readFile } from "node:fs/promises";
import { z } from "zod";
import { GainchainError, InputError } from "../support/errors.js";
import { readChecksummed, writeChecksummed } from "../support/files/checksummed.js";
import { type Connection, hubLibrary } from "./client.js";
import { gatedMessage } from "./refusal.js";

/** The id of a commit or a file. A repository uses SHA-1 or SHA-256. */
export const GIT_ID = /^([0-9a-f]{40}|[0-9a-f]{64})$/;

const FORMAT = 2;

export interface Repository {
  type: "model" | "dataset";
  name: string;
}

export interface RemoteFile {
  path: string;
  size: number;
  /** SHA-256 for a file in LFS, else git's own id. Null where only the cache could be asked. */
  blob: string | null;
  inLfs: boolean;
}

/** The path and the blob id both become paths in the cache. */
function isValid({ path, blob }: RemoteFile): boolean {
  return GIT_ID.test(blob ?? "") && !path.split("/").includes("..");
}

export async function fetchListing(repo: Repository, commit: string, connection: Connection): Promise<RemoteFile[]> {
  const files: RemoteFile[] = [];
  const query = { ...connection, repo, revision: commit, recursive: true };
  for await (const { type, path, size, lfs, oid } of (await hubLibrary()).listFiles(query)) {
    if (type !== "file") continue;
    const file = { path, size, blob: lfs?.oid ?? oid ?? "", inLfs: Boolean(lfs) };
    // Anyone may list a gated repository, but without access the ids of its large files are asterisks.
    if (file.blob.startsWith("*")) throw new InputError(gatedMessage(connection.context));
    if (!isValid(file)) {
      throw new GainchainError(
        `${connection.hubUrl} lists ${JSON.stringify(path)} in ${repo.name} without a valid path and hash.`,
      );
    }
    files.push(file);
  }
  return files;
}

/** Compute nodes often have a read-only home, which must cost only time. */
export function cacheListing(path: string, files: RemoteFile[]): Promise<void> {
  return writeChecksummed(path, { format: FORMAT, files }).catch(() => {});
}

/** A listing with no format may lack all the LFS files of a gated repository, so it is complete only if it has one. */
export async function readCachedListing(
  path: string,
): Promise<{ files: RemoteFile[]; isComplete: boolean } | undefined> {
  const cached = await readChecksummed<{ format?: number; files: RemoteFile[] }>(path);
  if (!cached || cached.format === FORMAT) return cached && { files: cached.files, isComplete: true };
  const files = cached.files.map((file) => ({ ...file, inLfs: file.blob?.length === 64 }));
  return { files, isComplete: files.some(({ inLfs }) => inLfs) };
}

const tree = z.object({
  format_version: z.literal(1),
  files: z.record(z.string(), z.object({ size: z.number(), blob_id: z.string(), lfs_sha256: z.string().optional() })),
});

/** The listing that huggingface_hub's `snapshot_download` leaves in its cache. */
export async function readHubToolsListing(path: string): Promise<RemoteFile[] | undefined> {
  const listed = await readFile(path, "utf8")
    .then((text) => tree.parse(JSON.parse(text)))
    .catch(() => undefined);
  if (!listed) return undefined;
  const files = Object.entries(listed.files).map(([path, { size, blob_id, lfs_sha256 }]) => ({
    path,
    size,
    blob: lfs_sha256 ?? blob_id,
    inLfs: lfs_sha256 !== undefined,
  }));
  return files.every(isValid) ? files : undefined;
}
