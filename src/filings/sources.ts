import { stat } from "node:fs/promises";
import { glob } from "tinyglobby";
import { InputError, ifMissing } from "../support/errors.js";
import { unique } from "../support/lists.js";

/** The files that paths, folders and globs name, each once. `inFolder` is the glob that picks from a folder. */
export async function expandSources(sources: readonly string[], inFolder: string): Promise<string[]> {
  const files: string[] = [];
  for (const source of sources) {
    const found = await stat(source).catch(ifMissing);
    const options = { absolute: true, caseSensitiveMatch: false, expandDirectories: false };
    const matches = found?.isDirectory()
      ? await glob(inFolder, { ...options, cwd: source })
      : found
        ? [source]
        : await glob(source, options);
    if (matches.length === 0) {
      throw new InputError(found ? `${source} holds no file like ${inFolder}.` : `No file matches ${source}.`);
    }
    files.push(...matches.sort());
  }
  return unique(files);
}
