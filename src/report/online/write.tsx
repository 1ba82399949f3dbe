import { existsSync } from "node:fs";
import { cumsum } from "d3-array";
import { LearnerFolder } from "../../store/learners/folder.js";
import { holdingReport, ReportWriter } from "../../store/report-files.js";
import type { ReportFolder } from "../../store/run/run-folder.js";
import type { Job } from "../../support/job.js";
import { jsonText } from "../../support/json.js";
import { type Figure, saveFigure } from "../charts/figure.js";
import { number, ZERO } from "../charts/parts.js";
import { csvText } from "../csv.js";
import { Opening } from "../page/opening.js";
import { pageText, tabled } from "../page/parts.js";
import type { Report } from "../report.js";
import { benchmarkFile, benchmarkSummary } from "./benchmark.js";
import { learnerSummary } from "./learner.js";
import type { OnlineSummary } from "./summary.js";

/** Whether the folder holds a served learner or a benchmark's run. */
export function isOnlineFolder(root: string): boolean {
  return new LearnerFolder(root).exists || existsSync(benchmarkFile(root));
}

function figureOf({ gainAt, unit }: OnlineSummary): Figure {
  const rows = [...cumsum(gainAt)].map((total, index) => ({
    t: index + 1,
    gain: gainAt[index],
    meanGain: total / (index + 1),
  }));
  const x = { ...number("t", unit), axis: { tickMinStep: 1, format: "d" }, scale: { zero: false } };
  const layer = [
    ZERO,
    { mark: { type: "point", filled: true, opacity: 0.45 }, encoding: { x, y: number("gain", "Gain") } } as const,
    { mark: "line", encoding: { x, y: number("meanGain", "Gain") } } as const,
  ];
  return {
    name: "gain-at-t",
    title: "Gain as it goes: each is a point, and the line is their mean so far",
    rows,
    spec: { layer },
  };
}

export async function publishOnline(
  root: string,
  folder: ReportFolder,
  pricePerHour: number | undefined,
  job: Job,
): Promise<Report> {
  const learner = new LearnerFolder(root);
  return holdingReport(folder, job, async () => {
    // Read under the lock, so that a lesson which is taken back meanwhile isn't written again.
    const summary = await (learner.exists ? learnerSummary(learner, pricePerHour) : benchmarkSummary(root));
    const { name, gain, opening, tables, rows, more = [] } = summary;
    const writer = new ReportWriter(folder);
    const figure = figureOf(summary);
    const paths = { svg: folder.files.svg, csv: writer.chart("gain-at-t.csv") };
    const chart = figure.rows.length > 0 ? [await saveFigure(figure, paths, folder.root, writer)] : [];
    const parts = Object.entries(tables).flatMap(([title, { lead, rows }]) =>
      tabled(title.toLowerCase(), title, lead, rows).map(({ body, ...section }) => ({
        ...section,
        body: <div class="wrapped">{body}</div>,
      })),
    );
    const header = <Opening summary={opening} facts={[name]} chart={chart} />;
    writer.add(folder.files.page, pageText(name, header, [...parts, ...more]));
    writer.add(folder.files.json, jsonText(gain));
    if (rows.length > 0) writer.add(writer.chart("rows.csv"), csvText(rows));
    await writer.commit();
    return { folder: folder.root, gain, comparison: null, summary: opening };
  });
}
