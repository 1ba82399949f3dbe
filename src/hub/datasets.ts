// Files of a data set on the Hub, addressed as hf://datasets/OWNER/NAME[@REVISION][/PATH].
import { join } from "node:path";
import { ascending } from "d3-array";
import { sumBy } from "es-toolkit";
import picomatch from "picomatch";
import { InputError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { bytes, counted } from "../support/words.js";
import { fetchFiles } from "./download.js";
import { openSnapshot } from "./snapshot.js";

// A revision ends at the next slash, so a slash within one is written %2F, except in refs/convert/ and refs/pr/.
const ADDRESS =
  /^hf:\/\/datasets\/(\w[\w.-]*\/\w[\w.-]*)(?:@(refs\/convert\/[\w.-]+|refs\/pr\/\d+|[^/]+))?(?:\/(.*?))?\/?$/;

export function isDataset(source: string): boolean {
  return source.startsWith("hf://");
}

/** Downloads what the address names: one file, a folder's files that match `inFolder`, or the matches of a glob. */
export async function fetchDataset(
  address: string,
  inFolder: string,
  job: Job,
  onUnread?: (address: string) => void,
): Promise<{ path: string; inFolder: boolean; dataset: string }[]> {
  const [, name, revision = "main", wanted = ""] = address.match(ADDRESS) ?? [];
  if (!name) throw new InputError(`${address} isn't a data set's address. Write hf://datasets/OWNER/NAME/PATH.`);
  // Only a listing can tell whether the cache has all of a folder, or all that a glob matches.
  const snapshot = await openSnapshot({ type: "dataset", name }, revision, job, (cached) => cached.includes(wanted));
  const isNamed = wanted ? picomatch(wanted) : () => false;
  const hasExtension = picomatch(inFolder, { nocase: true });
  const isInFolder = (path: string): boolean => path.startsWith(wanted && `${wanted}/`);
  const files = snapshot.files
    .filter(({ path }) => isNamed(path) || (isInFolder(path) && hasExtension(path)))
    .sort((a, b) => ascending(a.path, b.path));
  if (files.length === 0) {
    const examples = snapshot.files.filter(({ path }) => hasExtension(path)).slice(0, 3);
    const hint = examples.length > 0 ? ` It has files such as ${examples.map(({ path }) => path).join(", ")}.` : "";
    throw new InputError(`No file of ${name} matches ${wanted || inFolder}.${hint}`);
  }
  // Every data set has a card and Git's settings.
  for (const { path } of snapshot.files) {
    if (isInFolder(path) && !isNamed(path) && !hasExtension(path) && !/^(README\.md|\.git\w+)$/.test(path))
      onUnread?.(`hf://datasets/${name}/${path}`);
  }
  const size = sumBy(files, (file) => file.size);
  if (size > 0)
    job.emit({ type: "info", message: `Using ${counted(files.length, "file")} of ${name}, ${bytes(size)}` });
  const paths = files.map(({ path }) => path);
  await fetchFiles(snapshot, paths, job);
  const dataset = `${name}@${snapshot.commit}`;
  return files.map(({ path }) => ({ path: join(snapshot.folder, path), inFolder: !isNamed(path), dataset }));
}
