// Tells which files are still being written, by their sizes and times alone. That works on network file systems too.

import { stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, relative } from "node:path";
import picomatch from "picomatch";
import { ifBadInput, ifMissing } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { dateOfPath, isDated } from "../documents/read/dates.js";
import { TEMPORARY } from "../documents/read/files.js";
import { expandSources } from "../sources.js";

const EXTENSIONS = /(?:\.[a-z][a-z\d]*)+~?$/i;
/** A run's own output is often sent to the folder that it reads. */
const LOG = /\.(?:log|out|err)$/i;

export interface SeenFile {
  path: string;
  /** The date in its path, if it is a document or a filing and has one. */
  date: string | undefined;
  stamp: string;
  /** In milliseconds since 1970. Unlike the time of modification, a copy can't set it back. */
  changedAt: number;
}

async function datesByPath(sources: string[], job: Job): Promise<Map<string, string | undefined>> {
  const dates = new Map<string, string | undefined>();
  for (const source of sources.filter(isAbsolute)) {
    const top = dirname(picomatch.scan(source).base);
    for (const { path } of (await expandSources(source, null, job).catch(ifBadInput)) ?? []) {
      const finding = dateOfPath(relative(top, path).replace(EXTENSIONS, ""));
      const date = isDated(finding) ? finding.date : undefined;
      // A download with a temporary name is never read, but its period has to wait for it.
      const isIgnored = LOG.test(path) || (TEMPORARY.test(basename(path)) && !date);
      if (!isIgnored || path === source) dates.set(path, date);
    }
  }
  return dates;
}

/** The local files of `sources`, which hold documents or filings, and `others`, on which every period depends. */
export async function snapshotOf(sources: string[], others: Iterable<string>, job: Job): Promise<SeenFile[]> {
  const dates = await datesByPath(sources, job);
  for (const path of others) dates.set(path, undefined);
  const seen = await Promise.all(
    [...dates].map(async ([path, date]) => {
      const stats = await stat(path).catch(ifMissing);
      if (!stats?.isFile()) return [];
      return [{ path, date, stamp: [stats.size, stats.mtimeMs, stats.ctimeMs].join(), changedAt: stats.ctimeMs }];
    }),
  );
  return seen.flat();
}

/** The files that are new or have changed. */
export function changedSince(before: SeenFile[], after: SeenFile[]): SeenFile[] {
  const stamps = new Map(before.map(({ path, stamp }) => [path, stamp]));
  return after.filter(({ path, stamp }) => stamps.get(path) !== stamp);
}

/** How long until the newest file has settled. A file server's clock may be ahead, so it is never over `settle`. */
export function secondsToSettle(files: SeenFile[], settle: number): number {
  const newest = files.reduce((latest, { changedAt }) => Math.max(latest, changedAt), 0);
  return Math.min(settle, Math.max(0, settle - (Date.now() - newest) / 1000));
}
