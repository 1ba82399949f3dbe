// Files that several runs share: the first run to ask makes one, and the others link to it.
import { copyFile, link, mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ifMissing } from "../support/errors.js";
import { readChecksummed, writeChecksummed } from "../support/files/checksummed.js";
import { remove } from "../support/files/durable.js";
import { hashFile } from "../support/files/hash.js";
import { announceWait, withLock } from "../support/files/lock.js";
import type { Job } from "../support/job.js";

async function replaceWithLink(from: string, to: string): Promise<void> {
  await mkdir(dirname(to), { recursive: true });
  await remove(to);
  await link(from, to).catch(() => copyFile(from, to));
}

/**
 * Puts at `path` the file that `make` would write there, and returns what `make` would. `key` must stand for all that
 * decides both. Without a `shared` folder it only calls `make`.
 */
export async function makeOnce<Result extends object>(
  { shared, key, path, what }: { shared: string | undefined; key: string; path: string; what: string },
  job: Job,
  make: () => Promise<Result>,
): Promise<Result> {
  if (!shared) return make();
  const entry = join(shared, key.slice(0, 32));
  return withLock(`${entry}.lock`, job, announceWait(job, what), async () => {
    const record = await readChecksummed<{ result: Result; sha256: string }>(`${entry}.json`);
    if (record && record.sha256 === (await hashFile(entry, job).catch(ifMissing))) {
      await replaceWithLink(entry, path);
      return record.result;
    }
    const result = await make();
    await replaceWithLink(path, entry);
    await writeChecksummed(`${entry}.json`, { result, sha256: await hashFile(entry, job) });
    return result;
  });
}
