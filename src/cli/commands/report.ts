import { type Command, Option } from "commander";
import { type LiveOptions, liveReport } from "../../api/live/live-report.js";
import { type ReportOptions, report } from "../../api/report.js";
import type { ChainEvent } from "../../chain/context.js";
import type { Report } from "../../report/report.js";
import { summaryText } from "../../report/summary/summary.js";
import { comparisonTable, gainTable } from "../../report/table.js";
import { ReportFolder } from "../../store/run/run-folder.js";
import { InputError } from "../../support/errors.js";
import type { Events } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { liveOption, livePortOption } from "../options.js";
import { nearPath, type Shell } from "../shell.js";

export function reportText({ folder, gain, comparison, summary }: Report): string {
  const page = nearPath(new ReportFolder(folder).files.page);
  const text = comparison
    ? comparisonTable(comparison)
    : gain.phases.length > 0
      ? gainTable(gain, summary)
      : summaryText(summary);
  return `${text}\n\nThe full report is ${page}`;
}

/** Follows a job to its report, and prints that. */
export async function printReport(events: Events<Report, ChainEvent>, shell: Shell): Promise<void> {
  shell.print(reportText(await shell.follow(events)));
}

async function serveLivePage(folders: string[], options: LiveOptions, shell: Shell): Promise<void> {
  if (folders.length > 1) throw new InputError("--live follows one run or sweep. Name one folder.");
  for await (const event of liveReport(at(folders, 0), options))
    if (event.type === "listening") shell.print(`The live page is at ${event.url}`);
}

export function defineReport(command: Command, shell: Shell): void {
  command
    .description("rebuild a run's report, or compare several")
    .argument("<dir...>", "folders of runs or sweeps, or a served learner's")
    .option("--out <dir>", "where it goes (default: the run's folder; for several, checkpoints/comparison)")
    .option("--price-per-hour <price>", "of one device, to show cost as money", Number)
    .addOption(new Option("--cluster-by <unit>", "what intervals take to be independent").choices(["row", "company"]))
    .addOption(liveOption().conflicts(["out", "pricePerHour", "clusterBy"]))
    .addOption(livePortOption())
    .action((folders: string[], { live, ...options }: ReportOptions & LiveOptions) =>
      live ? serveLivePage(folders, options, shell) : printReport(report(folders, options), shell),
    );
}
