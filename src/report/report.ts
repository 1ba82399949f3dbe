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
import { type Experiment, readRun, readSweep } from "./read.js";
import type { ReportSettings } from "./settings.js";
import { comparisonSummaryOf } from "./summary/comparison.js";
import { summaryOf } from "./summary/run.js";
import type { Summary } from "./summary/summary.js";
import { writeComparison, writeReport } from "./write.js";

export interface Report {
  /** Holds report.html. */
  folder: string;
  /** Where several runs are compared, the first run's. */
  gain: Gain;
  comparison: RunComparison | null;
  /** The sentences that the page opens with. */
  summary: Summary;
}

interface ReportInputs {
  experiments: Experiment[];
  /** The number of variants, including a sweep's variants that have no results yet, or aren't shown. */
  variants: number;
  /** The sweep that all the experiments belong to. */
  sweep?: Sweep | undefined;
}

async function findRun(folder: RunFolder): Promise<ReportInputs> {
  await requireRunRecord(folder);
  const run = await readRun(folder);
  const sweep = await sweepAbove(folder);
  const experiments = run?.phases.length ? [{ name: basename(folder.root), runs: [run], awaited: 0 }] : [];
  return { experiments, variants: sweep ? variantsOf(sweep.record).length : 1, sweep };
}

async function findSweep(sweep: Sweep): Promise<ReportInputs> {
  return { experiments: await readSweep(sweep), variants: variantsOf(sweep.record).length, sweep };
}

/** Reads under the lock, so that of two writers the later has the later results. */
export function publish(
  folder: ReportFolder,
  find: () => Promise<ReportInputs>,
  job: Job,
  settings?: Partial<ReportSettings>,
): Promise<Report> {
  const { root } = folder;
  return holdingReport(folder, job, async () => {
    const { experiments, variants, sweep } = await find();
    const analyses = experiments.map((experiment) => analyse(experiment, { root, variants, settings }));
    const first = at(analyses, 0);
    const isSweep = sweep?.folder.root === root;
    if (analyses.length === 1) {
      await writeReport(folder, first, sweep && !isSweep ? reportFolderOf(sweep).files.page : undefined);
      const summary = summaryOf(first.gain, first.costs, first.time);
      return { folder: root, gain: first.gain, comparison: null, summary };
    }
    const comparison = comparisonOf(analyses);
    await writeComparison(folder, analyses, comparison, isSweep);
    return { folder: root, gain: first.gain, comparison, summary: comparisonSummaryOf(comparison) };
  });
}

export function reportRun(folder: RunFolder, job: Job): Promise<Report> {
  return publish(folder.report, () => findRun(folder), job);
}

export function reportSweep(sweep: Sweep, job: Job): Promise<Report> {
  return publish(reportFolderOf(sweep), () => findSweep(sweep), job);
}

export async function findAll(roots: string[]): Promise<ReportInputs> {
  const inputs: ReportInputs[] = [];
  for (const root of roots) {
    const sweep = await sweepAt(root);
    const input = await (sweep ? findSweep(sweep) : findRun(new RunFolder(root)));
    if (input.experiments.length === 0)
      throw new InputError(`${root} has no evaluated phase yet. Add --live to follow it.`);
    inputs.push(input);
  }
  const names = inputs.flatMap(({ experiments }) => experiments.map(({ name }) => name));
  const experiments = inputs.flatMap((input, position) =>
    input.experiments.map((experiment) => {
      const isShared = names.filter((name) => name === experiment.name).length > 1;
      const path = relative(".", at(roots, position));
      return isShared
        ? { ...experiment, name: input.experiments.length > 1 ? join(path, experiment.name) : path }
        : experiment;
    }),
  );
  const shownVariants = sum(inputs.map((input) => input.experiments.length));
  const variants = Math.max(shownVariants, ...inputs.map((input) => input.variants));
  return { experiments, variants, sweep: inputs.length === 1 ? inputs[0]?.sweep : undefined };
}
