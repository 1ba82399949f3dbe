// Which files a report has.

import { relative } from "node:path";
import { ReportWriter } from "../store/report-files.js";
import type { ReportFolder } from "../store/run/run-folder.js";
import { scalarEvent } from "../store/run/tensorboard.js";
import { jsonText } from "../support/json.js";
import type { Analysis } from "./analysis.js";
import { gainRows } from "./cell-table.js";
import { type Drawn, draw, saveFigure } from "./charts/figure.js";
import { overview } from "./charts/phases.js";
import type { RunComparison } from "./comparison.js";
import { csvText, type Datum, gainCsv } from "./csv.js";
import type { Gain } from "./gain.js";
import { comparisonPage } from "./page/comparison-page.js";
import type { Painter } from "./page/parts.js";
import { predictionRows } from "./page/predictions.js";
import { runPage } from "./page/run-page.js";

/** Saves each chart as SVG and CSV, with `prefix` before its name, for a page in `pageFolder`. */
function painterFor(writer: ReportWriter, pageFolder = writer.folder.root, prefix = ""): Painter {
  return async (figures) => {
    const drawn: Drawn[] = [];
    for (const figure of figures.filter(({ rows }) => rows.length > 0)) {
      const svg = writer.chart(`${prefix}${figure.name}.svg`);
      const csv = writer.chart(`${prefix}${figure.name}.csv`);
      drawn.push(await saveFigure(figure, { svg, csv }, pageFolder, writer));
    }
    return drawn;
  };
}

/** For TensorBoard. A phase's position in the chain, from 1, is its step. */
function gainEvents({ phases }: Gain): Buffer[] {
  return phases.map(({ cells }, position) => {
    const scalars = cells.flatMap((cell) => {
      const { control, evalSet, balanced, formatFree, loss } = cell;
      return Object.entries({ gain: cell, balanced, formatFreeBalanced: formatFree.balanced, loss }).flatMap(
        ([name, measure]): [string, number][] => (measure ? [[`${name}/${control}/${evalSet}`, measure.gain]] : []),
      );
    });
    return scalarEvent(position + 1, scalars);
  });
}

/** `sweepPage` is the page of the sweep that the run belongs to. */
export async function writeReport(folder: ReportFolder, analysis: Analysis, sweepPage?: string): Promise<void> {
  const writer = new ReportWriter(folder);
  const { files, root } = folder;
  const { gain } = analysis;
  const gainAt = gain.online?.gainAt.map((gain, row) => ({ t: row + 1, gain }));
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

/** The path of an experiment's page. A sweep's single run already has one. For any other, one is written in charts/. */
async function pageOf(analysis: Analysis, index: number, writer: ReportWriter, isSweep: boolean): Promise<string> {
  if (isSweep && analysis.runs.length === 1) return analysis.first.folder.report.files.page;
  const prefix = `run-${index + 1}`;
  const { charts, files } = writer.folder;
  const back = { text: "Back to the comparison", path: relative(charts, files.page) };
  const path = writer.chart(`${prefix}.html`);
  writer.add(path, await runPage(analysis, painterFor(writer, charts, `${prefix}-`), { folder: charts, back }));
  return path;
}

export async function writeComparison(
  folder: ReportFolder,
  analyses: Analysis[],
  comparison: RunComparison,
  isSweep: boolean,
): Promise<void> {
  const writer = new ReportWriter(folder);
  const pages: string[] = [];
  for (const [index, analysis] of analyses.entries())
    pages.push(relative(folder.root, await pageOf(analysis, index, writer, isSweep)));
  writer.add(folder.files.page, await comparisonPage(analyses, comparison, pages, painterFor(writer)));
  writer.add(folder.files.comparison, jsonText(comparison));
  await writer.commit();
}
