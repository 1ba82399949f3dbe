// Writes that a crash leaves either whole or absent: write aside, sync, rename.
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { ifMissing } from "./errors.js";

export const ASIDE_SUFFIX = ".partial";

export async function sync(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}

export function remove(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true });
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

/** Says whether it wrote. */
export async function writeIfChanged(path: string, content: string): Promise<boolean> {
  const differs = (await readFile(path, "utf8").catch(ifMissing)) !== content;
  if (differs) await writeDurably(path, content);
  return differs;
}

/** Paths relative to `folder`, sorted. */
export async function filesUnder(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  return entries
    .filter((entry) => !entry.isDirectory())
    .map((entry) => relative(folder, join(entry.parentPath, entry.name)))
    .sort();
}

/** Replaces `folder` with what `fill` writes. If `fill` fails, the old one stays and no space is left taken. */
export async function writeFolder<Result>(
  folder: string,
  fill: (aside: string) => Promise<Result>,
  isUnchanged: (result: Result) => boolean = () => false,
): Promise<Result> {
  const aside = folder + ASIDE_SUFFIX;
  await remove(aside);
  await mkdir(aside, { recursive: true });
  try {
    const result = await fill(aside);
    if (isUnchanged(result)) return result;
    for (const entry of ["", ...(await readdir(aside, { recursive: true }))]) await sync(join(aside, entry));
    await remove(folder);
    await rename(aside, folder);
    await sync(dirname(folder));
    return result;
  } finally {
    await remove(aside);
  }
}
