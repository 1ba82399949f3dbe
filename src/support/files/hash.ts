import { createHash } from "node:crypto";
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { ifMissing } from "../errors.js";
import { type Job, throwIfStopped } from "../job.js";
import { cacheFolder } from "../places.js";
import { filesUnder, writeDurably } from "./durable.js";
import { openStream } from "./text-files.js";

const CACHE_FROM_BYTES = 64 * 2 ** 20;

/** Hashes that couldn't be written to the cache folder. A chain checks its base at every load. */
const hashesInMemory = new Map<string, string>();

/** SHA-256 by relative path. */
export type FileHashes = Record<string, string>;

function withSortedKeys(_key: string, value: unknown): unknown {
  if (value === null || typeof value !== "object" || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** SHA-256 of a JSON value, whatever the order of its keys. Stored runs depend on it never changing. */
export function digest(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value, withSortedKeys)).digest("hex");
}

/** Streams the file into `hash`, with no caching. */
export async function hashBytes(path: string, job: Pick<Job, "signal">, hash = createHash("sha256")): Promise<string> {
  for await (const bytes of await openStream(path, 2 ** 22)) {
    throwIfStopped(job);
    hash.update(bytes);
  }
  return hash.digest("hex");
}

/** A large file's hash is cached by its inode, size and times, since hashing a chain's weights takes minutes. */
export async function hashFile(path: string, job: Pick<Job, "signal">): Promise<string> {
  const { dev, ino, size, mtimeNs, ctimeNs } = await stat(path, { bigint: true });
  if (size < CACHE_FROM_BYTES) return hashBytes(path, job);
  const entry = cacheFolder("hashes", [dev, ino, size, mtimeNs, ctimeNs].join("-"));
  const cached = hashesInMemory.get(entry) ?? (await readFile(entry, "utf8").catch(() => undefined));
  if (cached) return cached;
  const hash = await hashBytes(path, job);
  // Compute nodes often have a read-only home, which must cost only time.
  await writeDurably(entry, hash).catch(() => hashesInMemory.set(entry, hash));
  return hash;
}

export async function hashFiles(folder: string, job: Pick<Job, "signal">, files?: string[]): Promise<FileHashes> {
  const hashes: FileHashes = {};
  for (const file of files ?? (await filesUnder(folder))) hashes[file] = await hashFile(join(folder, file), job);
  return hashes;
}

/** Names the first file that is not as it was written. */
export async function findDamage(folder: string, hashes: FileHashes, job: Job): Promise<string | undefined> {
  for (const [file, expected] of Object.entries(hashes)) {
    const actual = await hashFile(join(folder, file), job).catch(ifMissing);
    if (actual !== expected) return `${join(folder, file)} is ${actual ? "damaged" : "missing"}`;
  }
  return undefined;
}
