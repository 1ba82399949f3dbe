import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { ifMissing } from "../errors.js";
import { type Job, throwIfStopped } from "../job.js";
import { cacheFolder } from "../places.js";
import { filesUnder, writeDurably } from "./durable.js";

const REMEMBER_FROM_BYTES = 64 * 2 ** 20;

/** Those that the cache couldn't take. A chain checks its base at every load. */
const hashedHere = new Map<string, string>();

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

export async function hashBytes(path: string, job: Pick<Job, "signal">): Promise<string> {
  const hash = createHash("sha256");
  for await (const bytes of createReadStream(path, { highWaterMark: 2 ** 22 })) {
    throwIfStopped(job);
    hash.update(bytes);
  }
  return hash.digest("hex");
}

/** A large file is read again only once the file system says that it was touched: a chain's weights take minutes. */
export async function hashFile(path: string, job: Pick<Job, "signal">): Promise<string> {
  const { dev, ino, size, mtimeNs, ctimeNs } = await stat(path, { bigint: true });
  if (size < REMEMBER_FROM_BYTES) return hashBytes(path, job);
  const note = cacheFolder("hashes", [dev, ino, size, mtimeNs, ctimeNs].join("-"));
  const remembered = hashedHere.get(note) ?? (await readFile(note, "utf8").catch(() => undefined));
  if (remembered) return remembered;
  const hash = await hashBytes(path, job);
  // Compute nodes often have a read-only home, which must cost only time.
  await writeDurably(note, hash).catch(() => hashedHere.set(note, hash));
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
