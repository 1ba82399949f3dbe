import { type Command, Option } from "commander";
import { type ReportOptions, report } from "../api/report.js";
import type { Report } from "../report/report.js";
import { summaryText } from "../report/summary/summary.js";
import { comparisonTable, gainTable } from "../report/table.js";
import { ReportFolder } from "../store/run/run-folder.js";
import { nearPath, type Shell } from "./shell.js";

export function printReport({ folder, gain, comparison, summary }: Report, shell: Shell): void {
  const page = nearPath(new ReportFolder(folder).files.page);
  const text = comparison
    ? comparisonTable(comparison)
    : gain.phases.length > 0
      ? gainTable(gain, summary)
      : summaryText(summary);
  shell.print(`${text}\n\nThe full report is ${page}`);
}

export function addReport(program: Command, shell: Shell): void {
  program
    .command("report")
    .description("rebuild a run's report, or compare several")
    .argument("<dir...>", "folders of runs or sweeps, or a served learner's")
    .option("--out <dir>", "where it goes (default: the run's folder; for several, checkpoints/comparison)")
    .option("--price-per-hour <price>", "of one device, to show cost as money", Number)
    .addOption(new Option("--cluster-by <unit>", "what intervals take to be independent").choices(["row", "company"]))
    .action(async (folders: string[], options: ReportOptions) =>
      printReport(await shell.follow(report(folders, { ...options, signal: shell.signal })), shell),
    );
}
