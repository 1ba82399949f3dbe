import { readdir, stat } from "node:fs/promises";
import { extname, join, resolve } from "node:path";
import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { glob } from "tinyglobby";
import { z } from "zod";
import { fetchDataset, isDataset } from "../hub/datasets.js";
import { LEDGER_FOLDER } from "../store/ownership/file-lists.js";
import { withoutOutput } from "../store/ownership/ledger.js";
import { InputError, ifBadInput, ifMissing } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { resolveFrom } from "../support/places.js";
import { briefly, counted } from "../support/words.js";

export interface Source {
  path: string;
  /** Whether the file was found in a named folder, and not named itself. */
  inFolder: boolean;
  /** For a file of a Hub data set: OWNER/NAME@COMMIT. */
  dataset?: string;
}

/** Null allows any extension. */
type Extensions = string[] | null;

/** Called with each file of a folder that isn't read. */
export type OnUnread = (path: string) => void;

const MOST_NAMED = 10;
/** What archives made on a Mac add, and a spreadsheet's lock files. */
const IGNORED = ["**/__MACOSX/**", "**/~$*"];
/** What tools leave in a folder, which nobody means as data. */
const CLUTTER = /^(?:__MACOSX|~\$.*|\._.*|\.DS_Store|\.git(?:ignore|attributes|keep)?|Thumbs\.db|desktop\.ini)$/;

/** Listed folder by folder, since a glob hides broken links and hidden files. A hidden folder is one entry. */
async function unreadIn(top: string, read: string[]): Promise<string[]> {
  const below = await glob("**/*", { absolute: true, cwd: top, onlyDirectories: true, ignore: IGNORED });
  const folders = [top, ...below.map((folder) => resolve(folder))];
  const known = new Set([...read, ...folders]);
  const entries: string[][] = [];
  for (const folder of folders) {
    const names = await readdir(folder).catch(() => undefined);
    const meant = names?.filter((name) => name !== LEDGER_FOLDER && !CLUTTER.test(name));
    entries.push(meant?.map((name) => join(folder, name)).filter((path) => !known.has(path)) ?? [folder]);
  }
  return withoutOutput(top, entries.flat());
}

/** Names files of every extension, so that thousands of images don't hide one PDF. */
export function unreadWarnings(owner: string, unread: string[], remedy = ""): string[] {
  const paths = uniq(unread).sort();
  if (paths.length === 0) return [];
  const kinds = [...group(paths, (path) => extname(path).toLowerCase()).values()];
  const named = kinds.map((kind) => briefly(kind, MOST_NAMED)).join("; ");
  return [
    `${counted(paths.length, "file")} in the folders of ${owner} ${paths.length === 1 ? "isn't" : "aren't"} read: ${named}. ${remedy}`.trim(),
  ];
}

async function expand(source: string, extensions: Extensions, job: Job, onUnread?: OnUnread): Promise<Source[]> {
  const inFolder = extensions ? `**/*.{${extensions}}{,.gz}` : "**/*";
  if (isDataset(source)) return fetchDataset(source, inFolder, job, onUnread);
  const stats = await stat(source).catch(ifMissing);
  // Sources are read more than once, and a pipe that nobody writes to would be waited on for ever.
  if (stats && !stats.isDirectory() && !stats.isFile())
    throw new InputError(`${source} is a pipe or a device. Save its contents to a file, and name that.`);
  if (stats && !stats.isDirectory()) return [{ path: resolve(source), inFolder: false }];
  const options = { absolute: true, caseSensitiveMatch: false, expandDirectories: false };
  const matches = stats
    ? await withoutOutput(resolve(source), await glob(inFolder, { ...options, ignore: IGNORED, cwd: source }))
    : await glob(source, options);
  if (matches.length === 0) {
    const kind = extensions ? ` that ends in ${extensions.join(", ")}` : "";
    throw new InputError(stats ? `${source} holds no file${kind}.` : `No file matches ${source}.`);
  }
  if (stats && onUnread) for (const path of await unreadIn(resolve(source), matches)) onUnread(path);
  return matches.sort().map((path) => ({ path, inFolder: Boolean(stats) }));
}

/** The files that paths, folders, globs and Hub addresses name, each once. From a folder, those with the extensions. */
export async function expandSources(
  sources: string | string[] | undefined,
  extensions: Extensions,
  job: Job,
  onUnread?: OnUnread,
): Promise<Source[]> {
  const files = new Map<string, Source>();
  const unread: string[] = [];
  for (const source of [sources ?? []].flat()) {
    for (const file of await expand(source, extensions, job, onUnread && ((path) => unread.push(path)))) {
      // A file that is also named is read as one that was asked for.
      if (files.get(file.path)?.inFolder !== false) files.set(file.path, file);
    }
  }
  for (const path of unread) if (!files.has(path)) onUnread?.(path);
  return [...files.values()];
}

/** The sources that still name a file. */
export async function sourcesWithFiles(
  sources: string | string[],
  extensions: Extensions,
  job: Job,
): Promise<string[]> {
  const found: string[] = [];
  for (const source of [sources].flat()) {
    if (isDataset(source) || (await expand(source, extensions, job).catch(ifBadInput))) found.push(source);
    else job.emit({ type: "warning", message: `${source} has no files now.` });
  }
  return found;
}

/** Makes a local path absolute, and leaves a Hub address as it is. */
export function resolveSource(folder: string, source: string): string {
  return isDataset(source) ? source : resolveFrom(folder, source);
}

/** As "rows.jsonl, line 3". */
export function placeText(file: string, place: string | null): string {
  return place ? `${file}, ${place}` : file;
}

const path = z
  .string()
  .min(1)
  .refine((text) => !text.includes("\0"), "can't hold a null character");

/** A setting that names sources. */
export const paths = z.union([path, z.array(path).min(1)], {
  error: "must be a file, a folder, a glob or a list of them",
});
