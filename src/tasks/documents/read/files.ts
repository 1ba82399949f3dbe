// Which files the sources name, and the id of each.

import { stat } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import picomatch from "picomatch";
import { ifMissing } from "../../../support/errors.js";
import type { Job } from "../../../support/job.js";
import { expandSources } from "../../sources.js";

export interface DocumentFile {
  path: string;
  id: string;
  /** Its path from the named folder's own name on, without the extension. This may give a date and a title. */
  stem: string;
  /** In lower case, without a final ".gz". Empty if it has none. */
  extension: string;
}

/** What editors and unfinished downloads leave, and the files that Windows and macOS add. */
export const TEMPORARY =
  /~$|^#.*#$|^~\$|\.(?:sw[a-p]|tmp|temp|bak|orig|part|partial|crdownload|download|lock)$|^(?:thumbs\.db|desktop\.ini)$/i;
/** What gainchain reads for other purposes. */
const RECIPE_OR_QUESTIONS = /^(?:recipe\.ya?ml|questions\.jsonl)$/i;
/** A browser saves a page's images and scripts in PAGE_files. */
const PAGE_ASSETS = /^(.*)_files\//;
const EXTENSION = /(?:\.([a-z][a-z\d]*))??(?:\.gz)?$/i;

/** The folder that a source's ids are relative to. */
async function folderOf(source: string, paths: string[]): Promise<string> {
  const stats = await stat(source).catch(ifMissing);
  if (stats) return resolve(stats.isDirectory() ? source : dirname(source));
  let folder = resolve(picomatch.scan(source).base);
  // A Hub data set's files lie in the cache.
  if (!paths[0]?.startsWith(folder)) folder = dirname(paths[0] ?? "");
  while (!paths.every((path) => path.startsWith(join(folder, "/")))) folder = dirname(folder);
  return folder;
}

export async function documentFiles(sources: string[], except: string[], job: Job): Promise<DocumentFile[]> {
  const seen = new Set(except.map((path) => resolve(path)));
  const files = new Map<string, DocumentFile>();
  for (const source of sources) {
    const paths = (await expandSources(source, null, job)).map(({ path }) => path);
    const folder = await folderOf(source, paths);
    const pages = new Set(paths.map((path) => path.replace(/\.html?$/i, "")));
    for (const path of paths) {
      const name = basename(path);
      const isClutter =
        TEMPORARY.test(name) || RECIPE_OR_QUESTIONS.test(name) || pages.has(path.match(PAGE_ASSETS)?.[1] ?? "");
      if (seen.has(path) || (isClutter && path !== resolve(source))) continue;
      seen.add(path);
      // Where two sources have a file of the same name, the later one's id gains its folder's name.
      let top = folder;
      while (files.has(relative(top, path).normalize()) && top !== dirname(top)) top = dirname(top);
      const id = relative(top, path).normalize();
      const stem = relative(dirname(folder), path).replace(EXTENSION, "");
      files.set(id, { path, id, stem, extension: name.match(EXTENSION)?.[1]?.toLowerCase() ?? "" });
    }
  }
  return [...files.values()];
}
