// A content-addressed cache in the user's cache folder: each result is stored under a hash of its inputs.
import { createHash, randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, stat, utimes, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { cacheFolder } from "../places.js";
import { ASIDE_SUFFIX, remove } from "./durable.js";

const DAY_MS = 86_400_000;
const KEPT_DAYS = 30;
const HASH_CHARS = 64;
const ENTRY = /^[0-9a-f]{2}\/[0-9a-f]{62}(\.[\w.-]+\.partial)?$/;

const KINDS = ["filings", "tokens"] as const;

export function sha256(...parts: (string | Uint8Array)[]): string {
  return parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest("hex");
}

export function cachePath(kind: (typeof KINDS)[number], key: string): string {
  return cacheFolder(kind, key.slice(0, 2), key.slice(2));
}

/** Writes through a unique temporary file, since another thread or process may be writing the same entry. */
export async function writeEntry(
  path: string,
  content: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
): Promise<void> {
  const aside = `${path}.${randomUUID()}${ASIDE_SUFFIX}`;
  await mkdir(dirname(path), { recursive: true });
  try {
    await writeFile(aside, content);
    await rename(aside, path);
  } finally {
    await remove(aside);
  }
}

export function removeEntry(path: string): Promise<void> {
  return remove(path);
}

/** Keeps an entry from being swept. Failure is ignored, so that a read-only cache can still be read. */
export function markUsed(path: string): Promise<void> {
  return utimes(path, new Date(), new Date()).catch(() => {});
}

/** An entry that is damaged, or can't be written, costs only time. */
export async function cachedNumbers(key: string, compute: () => Promise<number[]>): Promise<number[]> {
  const path = cachePath("tokens", key);
  const stored = await readFile(path).catch(() => undefined);
  if (stored && stored.toString("latin1", 0, HASH_CHARS) === sha256(stored.subarray(HASH_CHARS))) {
    await markUsed(path);
    return Array.from(new Int32Array(new Uint8Array(stored.subarray(HASH_CHARS)).buffer));
  }
  const numbers = await compute();
  const bytes = new Uint8Array(Int32Array.from(numbers).buffer);
  await writeEntry(path, [Buffer.from(sha256(bytes)), bytes]).catch(() => {});
  return numbers;
}

/** At most once a day, deletes entries that have gone unused for a month, and what crashes left half-written. */
export async function sweepCache(): Promise<void> {
  const daysOld = async (path: string): Promise<number> => (Date.now() - (await stat(path)).mtimeMs) / DAY_MS;
  const stamp = cacheFolder("swept");
  if ((await daysOld(stamp).catch(() => Infinity)) < 1) return;
  try {
    await writeFile(stamp, "", { flag: "a" });
    await markUsed(stamp);
    for (const kind of KINDS) {
      for (const entry of await readdir(cacheFolder(kind), { recursive: true, withFileTypes: true }).catch(() => [])) {
        const path = join(entry.parentPath, entry.name);
        // GAINCHAIN_CACHE may name a folder in which the user has filings of their own.
        if (!entry.isFile() || !ENTRY.test(relative(cacheFolder(kind), path))) continue;
        if ((await daysOld(path)) > (path.endsWith(".partial") ? 1 : KEPT_DAYS)) await remove(path);
      }
    }
  } catch {
    // The cache is read-only, or another process is sweeping it.
  }
}
