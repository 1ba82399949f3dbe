import { basename, join, relative } from "node:path";
import { sum } from "es-toolkit";
import { holdingReport } from "../store/report-files.js";
import { requireRunRecord } from "../store/run/records.js";
import { type ReportFolder, RunFolder } from "../store/run/run-folder.js";
import { reportFolderOf, type Sweep, sweepAbove, sweepAt, variantsOf } from "../store/run/sweep.js";
import { InputError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { analyse } from "./analysis.js";
import { comparisonOf, type RunComparison } from "./comparison.js";
import type { Gain } from "./gain.js";
import { readRun, readSweep, type Subject } from "./read.js";
import type { ReportSettings } from "./settings.js";
import { comparisonSummaryOf } from "./summary/comparison.js";
import { summaryOf } from "./summary/run.js";
import type { Summary } from "./summary/summary.js";
import { writeComparison, writeReport } from "./write.js";

export interface Report {
  /** Holds report.html. */
  folder: string;
  /** Where several are compared, the first's. */
  gain: Gain;
  comparison: RunComparison | null;
  /** The sentences that the page opens with. */
  summary: Summary;
}

export interface Found {
  subjects: Subject[];
  /** Including those of a sweep that have no results yet, or aren't shown. */
  variants: number;
  /** The sweep that they all belong to. */
  sweep?: Sweep | undefined;
}

async function findRun(folder: RunFolder): Promise<Found> {
  await requireRunRecord(folder);
  const [run, sweep] = [await readRun(folder), await sweepAbove(folder)];
  const subjects = run?.phases.length ? [{ name: basename(folder.root), runs: [run], awaited: 0 }] : [];
  return { subjects, variants: sweep ? variantsOf(sweep.record).length : 1, sweep };
}

async function findSweep(sweep: Sweep): Promise<Found> {
  return { subjects: await readSweep(sweep), variants: variantsOf(sweep.record).length, sweep };
}

/** Reads under the lock, so that of two writers the later has the later results. */
export function publish(
  folder: ReportFolder,
  find: () => Promise<Found>,
  job: Job,
  settings?: Partial<ReportSettings>,
): Promise<Report> {
  const { root } = folder;
  return holdingReport(folder, job, async () => {
    const { subjects, variants, sweep } = await find();
    const all = subjects.map((subject) => analyse(subject, { root, variants, settings }));
    const [first, isSweep] = [at(all, 0), sweep?.folder.root === root];
    if (all.length === 1) {
      await writeReport(folder, first, sweep && !isSweep ? reportFolderOf(sweep).files.page : undefined);
      return {
        folder: root,
        gain: first.gain,
        comparison: null,
        summary: summaryOf(first.gain, first.costs, first.time),
      };
    }
    const comparison = comparisonOf(all);
    await writeComparison(folder, all, comparison, isSweep);
    return { folder: root, gain: first.gain, comparison, summary: comparisonSummaryOf(comparison) };
  });
}

export function reportRun(folder: RunFolder, job: Job): Promise<Report> {
  return publish(folder.report, () => findRun(folder), job);
}

export function reportSweep(sweep: Sweep, job: Job): Promise<Report> {
  return publish(reportFolderOf(sweep), () => findSweep(sweep), job);
}

export async function findAll(roots: string[]): Promise<Found> {
  const found: Found[] = [];
  for (const root of roots) {
    const sweep = await sweepAt(root);
    const own = await (sweep ? findSweep(sweep) : findRun(new RunFolder(root)));
    if (own.subjects.length === 0)
      throw new InputError(`${root} has no evaluated phase yet. "gainchain status" shows where it stands.`);
    found.push(own);
  }
  const names = found.flatMap(({ subjects }) => subjects.map(({ name }) => name));
  const subjects = found.flatMap((own, position) =>
    own.subjects.map((subject) => {
      const isShared = names.filter((name) => name === subject.name).length > 1;
      const path = relative(".", at(roots, position));
      return isShared ? { ...subject, name: own.subjects.length > 1 ? join(path, subject.name) : path } : subject;
    }),
  );
  const shownVariants = sum(found.map((own) => own.subjects.length));
  const variants = Math.max(shownVariants, ...found.map((own) => own.variants));
  return { subjects, variants, sweep: found.length === 1 ? found[0]?.sweep : undefined };
}
