// Which files a report has.

import { relative } from "node:path";
import { ReportWriter } from "../store/report-files.js";
import type { ReportFolder } from "../store/run/run-folder.js";
import { jsonText } from "../support/json.js";
import type { Analysis } from "./analysis.js";
import { gainRows } from "./cell-table.js";
import { type Drawn, draw } from "./charts/figure.js";
import { overview } from "./charts/phases.js";
import type { RunComparison } from "./comparison.js";
import { csvText, type Datum, gainCsv } from "./csv.js";
import { gainEvents } from "./gain-events.js";
import { comparisonPage } from "./page/comparison-page.js";
import type { Painter } from "./page/parts.js";
import { predictionRows } from "./page/predictions.js";
import { runPage } from "./page/run-page.js";

/** Saves each chart as SVG and CSV, with `prefix` before its name. */
function painterFor(writer: ReportWriter, prefix = ""): Painter {
  return async (figures) => {
    const drawn: Drawn[] = [];
    for (const figure of figures.filter(({ rows }) => rows.length > 0)) {
      writer.add(writer.chart(`${prefix}${figure.name}.csv`), csvText(figure.rows));
      drawn.push(await draw(figure, writer.chart(`${prefix}${figure.name}.svg`), writer));
    }
    return drawn;
  };
}

/** `sweepPage` is that of the sweep that the run belongs to. */
export async function writeReport(folder: ReportFolder, analysis: Analysis, sweepPage?: string): Promise<void> {
  const [writer, { files, root }, { gain }] = [new ReportWriter(folder), folder, analysis];
  const gainAt = gain.online?.gainAt.map((own, row) => ({ t: row + 1, gain: own }));
  const tables: Record<string, Datum[]> = {
    gain: gainRows(gain),
    predictions: predictionRows(analysis),
    cost: analysis.costs.map((line) => ({ ...line })),
    ...(gainAt && { "gain-at-t": gainAt }),
  };
  for (const [name, rows] of Object.entries(tables)) writer.add(writer.chart(`${name}.csv`), csvText(rows));
  const back = sweepPage ? { text: "Back to the sweep", path: relative(root, sweepPage) } : undefined;
  writer.add(files.page, await runPage(analysis, painterFor(writer), { folder: root, back }));
  await draw(overview(analysis), files.svg, writer);
  await writer.addGains(gainCsv(gain), gainEvents(gain));
  writer.add(files.json, jsonText(gain));
  await writer.commit();
}

/** A sweep's run has a page that leads back. Any other, or several seeds together, get one among the charts. */
async function pageOf(analysis: Analysis, place: number, writer: ReportWriter, isSweep: boolean): Promise<string> {
  if (isSweep && analysis.runs.length === 1) return analysis.first.folder.report.files.page;
  const [prefix, { charts, files }] = [`run-${place + 1}`, writer.folder];
  const back = { text: "Back to the comparison", path: relative(charts, files.page) };
  const path = writer.chart(`${prefix}.html`);
  writer.add(path, await runPage(analysis, painterFor(writer, `${prefix}-`), { folder: charts, back }));
  return path;
}

export async function writeComparison(
  folder: ReportFolder,
  all: Analysis[],
  comparison: RunComparison,
  isSweep: boolean,
): Promise<void> {
  const [writer, pages] = [new ReportWriter(folder), [] as string[]];
  for (const [place, analysis] of all.entries())
    pages.push(relative(folder.root, await pageOf(analysis, place, writer, isSweep)));
  writer.add(folder.files.page, await comparisonPage(all, comparison, pages, painterFor(writer)));
  writer.add(folder.files.comparison, jsonText(comparison));
  await writer.commit();
}
