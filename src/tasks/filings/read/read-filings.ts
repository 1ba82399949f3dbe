// Reads files of filings: from the cache if their content was parsed before, and in worker threads if they are large.

import { stat } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { once, sum } from "es-toolkit";
import type { Tinypool } from "tinypool";
import { BadFileError, codeOf, GainchainError, InputError, messageOf } from "../../../support/errors.js";
import { cachePath } from "../../../support/files/cache.js";
import { digest, hashFile, hashFiles } from "../../../support/files/hash.js";
import { type Job, meter, throwIfStopped } from "../../../support/job.js";
import { at } from "../../../support/lists.js";
import { packageVersion } from "../../../support/places.js";
import { usableCpus } from "../../../support/process/cpus.js";
import type { Source } from "../../sources.js";
import type { DataSettings } from "../settings.js";
import { extensionOf } from "../tables/open-table.js";
import { catchBadFile, type OnBad } from "../tables/table.js";
import { readSettingsOf } from "../targets.js";
import { type CachedFiling, type Fault, readCacheFile } from "./cache-file.js";
import type { Failure, ReadTask } from "./parse-worker.js";

/** Less than this is parsed in the time that threads take to start. */
const THREADS_FROM_BYTES = 32e6;
/** Each takes about 100 MB. */
const MOST_THREADS = 3;
/** V8 lets garbage pile up in proportion to these. Left to its defaults, a thread takes half as much again. */
const THREAD_HEAP = { maxYoungGenerationSizeMb: 8, maxOldGenerationSizeMb: 2000 };

interface FileRead {
  path: string;
  cacheFile: string;
  entries: CachedFiling[];
}

/** The parsers' code is part of the cache key, so that a fix to a parser invalidates the cache. */
const readerVersion = once(() => {
  const folder = fileURLToPath(new URL("..", import.meta.url));
  return hashFiles(folder, { signal: new AbortController().signal }).then(digest);
});

async function startThreads(threads: number): Promise<Tinypool> {
  const { Tinypool } = await import("tinypool");
  const filename = new URL("./parse-worker.js", import.meta.url).href;
  const size = { minThreads: threads, maxThreads: threads };
  return new Tinypool({ filename, name: "readIntoCache", ...size, resourceLimits: THREAD_HEAP });
}

function explained(error: unknown): unknown {
  if (!["ENOSPC", "EDQUOT", "EROFS", "EACCES"].includes(codeOf(error) ?? "")) return error;
  const remedy = "It needs about as much room as their text. Free some, or set GAINCHAIN_CACHE to another folder.";
  return new GainchainError(`The filings can't be written to the cache (${messageOf(error)}). ${remedy}`);
}

/** In the order of `sources`, whatever the order in which they finish. */
export async function* readFiles(
  sources: Source[],
  data: DataSettings,
  onBad: OnBad,
  job: Job,
): AsyncGenerator<FileRead> {
  const { skipBad } = data;
  const settings = readSettingsOf(data);
  const sizes = await Promise.all(sources.map(async ({ path }) => (await stat(path)).size));
  const threads = sum(sizes) < THREADS_FROM_BYTES ? 1 : Math.min(sources.length, usableCpus(), MOST_THREADS);
  const report = meter(job, "Reading filings", threads > 1 ? "bytes" : "filings", threads > 1 ? sum(sizes) : null);
  const ended = new AbortController();
  const reading = { signal: AbortSignal.any([job.signal, ended.signal]) };
  let pool: Promise<Tinypool> | undefined;
  let done = 0;

  async function parseInProcess(task: ReadTask): Promise<Failure | undefined> {
    let count = done;
    return (await import("./parse-worker.js")).readIntoCache(task, () => {
      throwIfStopped(reading);
      if (threads === 1) report(++count);
    });
  }

  async function parse(task: ReadTask): Promise<Failure | undefined> {
    if (threads === 1) return parseInProcess(task);
    pool ??= startThreads(threads);
    return (await pool).run(task, reading).catch((error) => {
      throwIfStopped(reading);
      if (codeOf(error) !== "ERR_WORKER_OUT_OF_MEMORY") throw error;
      return parseInProcess(task);
    });
  }

  async function read({ path }: Source): Promise<{ cacheFile: string; contents: (CachedFiling | Fault)[] | Failure }> {
    const kind = [extensionOf(path), /\.gz$/i.test(path)];
    const key = digest([packageVersion, await readerVersion(), await hashFile(path, reading), kind, settings]);
    const cacheFile = cachePath("filings", key);
    const contents =
      (await readCacheFile(cacheFile)) ??
      (await parse({ path, cacheFile, settings, skipBad }).catch((error) => Promise.reject(explained(error)))) ??
      (await readCacheFile(cacheFile));
    if (!contents) throw new GainchainError(`${cacheFile} isn't as it was just written. Check that disk.`);
    return { cacheFile, contents };
  }

  // Reading runs some files ahead, so that one large file leaves no thread idle.
  const ahead = threads === 1 ? 1 : 4 * threads;
  const started: ReturnType<typeof read>[] = [];
  try {
    for (const [position, { path, inFolder }] of sources.entries()) {
      throwIfStopped(job);
      for (const source of sources.slice(position + started.length, position + ahead)) {
        const pending = read(source);
        // A failure is thrown when the file's turn comes, and must not count as unhandled until then.
        pending.catch(() => {});
        started.push(pending);
      }
      const { cacheFile = "", contents = [] } = (await catchBadFile(onBad, () => at(started.splice(0, 1), 0))) ?? {};
      if ("refusal" in contents) throw new InputError(contents.refusal);
      if ("isOtherJson" in contents && contents.isOtherJson && inFolder) {
        job.emit({ type: "warning", message: `${path} has none of a filing's fields, and is passed over.` });
        continue;
      }
      const entries: CachedFiling[] = [];
      for (const entry of [contents].flat()) {
        if ("fault" in entry) onBad(new BadFileError(path, entry.place, entry.fault));
        else entries.push(entry);
      }
      done += threads > 1 ? at(sizes, position) : entries.length;
      report(done);
      yield { path, cacheFile, entries };
    }
  } finally {
    ended.abort();
    await Promise.allSettled(started);
    await (await pool)?.destroy();
  }
}
