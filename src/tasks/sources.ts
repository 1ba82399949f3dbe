import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { glob } from "tinyglobby";
import { z } from "zod";
import { fetchDataset, isDataset } from "../hub/datasets.js";
import { withoutOutput } from "../store/output-folder.js";
import { InputError, ifMissing } from "../support/errors.js";
import type { Job } from "../support/job.js";

export interface Source {
  path: string;
  /** It wasn't named, but found in a folder that was. */
  inFolder: boolean;
  /** For a file of a Hub data set: OWNER/NAME@COMMIT. */
  dataset?: string;
}

/** Null stands for any. */
type Extensions = string[] | null;

async function expand(source: string, extensions: Extensions, job: Job): Promise<Source[]> {
  const inFolder = extensions ? `**/*.{${extensions}}{,.gz}` : "**/*";
  if (isDataset(source)) return fetchDataset(source, inFolder, job);
  const found = await stat(source).catch(ifMissing);
  // Sources are read more than once, and a pipe that nobody writes to would be waited on for ever.
  if (found && !found.isDirectory() && !found.isFile())
    throw new InputError(`${source} is a pipe or a device. Save its contents to a file, and name that.`);
  if (found && !found.isDirectory()) return [{ path: resolve(source), inFolder: false }];
  const options = { absolute: true, caseSensitiveMatch: false, expandDirectories: false };
  // What archives made on a Mac add, and a spreadsheet's lock files.
  const ignore = ["**/__MACOSX/**", "**/~$*"];
  const matches = found
    ? await withoutOutput(resolve(source), await glob(inFolder, { ...options, ignore, cwd: source }))
    : await glob(source, options);
  if (matches.length === 0) {
    throw new InputError(
      found ? `${source} holds no file that ends in ${extensions?.join(", ")}.` : `No file matches ${source}.`,
    );
  }
  return matches.sort().map((path) => ({ path, inFolder: Boolean(found) }));
}

/** The files that paths, folders, globs and Hub addresses name, each once. From a folder, those with the extensions. */
export async function expandSources(
  sources: string | string[] | undefined,
  extensions: Extensions,
  job: Job,
): Promise<Source[]> {
  const files = new Map<string, Source>();
  for (const source of [sources ?? []].flat()) {
    for (const file of await expand(source, extensions, job)) files.set(file.path, files.get(file.path) ?? file);
  }
  return [...files.values()];
}

const path = z.string().min(1);

/** A setting that names sources. */
export const paths = z.union([path, z.array(path).min(1)], {
  error: "must be a file, a folder, a glob or a list of them",
});
