// Atomic writes, which a crash leaves either complete or absent: write to a temporary ("aside") path, fsync, rename.
import { mkdir, open, readdir, rename, rm, rmdir, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { codeOf, ifMissing } from "../errors.js";

/** Ends a temporary path. Such paths are overwritten, so it names gainchain: browsers write `.partial` files too. */
export const ASIDE_SUFFIX = ".gainchain.partial";

export async function sync(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}

export function remove(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true });
}

/** Returns whether the folder is now gone. */
export function removeIfEmpty(folder: string): Promise<boolean> {
  return rmdir(folder).then(
    () => true,
    (error) => codeOf(error) === "ENOENT",
  );
}

export async function writeDurably(path: string, content: string | Uint8Array | AsyncIterable<string>): Promise<void> {
  const aside = path + ASIDE_SUFFIX;
  await mkdir(dirname(path), { recursive: true });
  try {
    await writeFile(aside, content, { flush: true });
  } catch (error) {
    await remove(aside);
    throw error;
  }
  await rename(aside, path);
  await sync(dirname(path));
}

/** Empty if the folder is missing. */
export async function namesIn(folder: string): Promise<string[]> {
  return (await readdir(folder).catch(ifMissing)) ?? [];
}

/** Removes the temporary files that a crash left in `folder`. */
export async function removeHalfWritten(folder: string): Promise<void> {
  for (const name of await namesIn(folder)) if (name.endsWith(ASIDE_SUFFIX)) await remove(join(folder, name));
}

/** Paths relative to `folder`, sorted. */
export async function filesUnder(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  return entries
    .filter((entry) => !entry.isDirectory())
    .map((entry) => relative(folder, join(entry.parentPath, entry.name)))
    .sort();
}

/**
 * Has `fill` write into a temporary folder beside `folder`, and `place` move the files to where they belong. The
 * temporary folder is always removed. `syncedFiles` fsyncs its files and lists them.
 */
export async function withFolderAside<Result>(
  folder: string,
  fill: (aside: string) => Promise<Result>,
  place: (result: Result, aside: string, syncedFiles: () => Promise<string[]>) => Promise<void>,
): Promise<Result> {
  const aside = folder + ASIDE_SUFFIX;
  await remove(aside);
  await mkdir(aside, { recursive: true });
  try {
    const result = await fill(aside);
    await place(result, aside, async () => {
      for (const entry of ["", ...(await readdir(aside, { recursive: true }))]) await sync(join(aside, entry));
      return filesUnder(aside);
    });
    return result;
  } finally {
    await remove(aside);
  }
}
