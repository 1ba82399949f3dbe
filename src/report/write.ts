// Which files a report has.

import { ReportWriter } from "../store/report-files.js";
import type { ReportFolder } from "../store/run-folder.js";
import { jsonText } from "../support/json.js";
import type { Analysis } from "./analysis.js";
import { type Drawn, draw } from "./charts/figure.js";
import { overview } from "./charts/phases.js";
import type { RunComparison } from "./comparison.js";
import { csvText, type Datum, gainCsv } from "./csv.js";
import { gainEvents } from "./gain-events.js";
import { comparisonPage } from "./page/comparison-page.js";
import { predictionRows } from "./page/predictions.js";
import { type Painter, runPage } from "./page/run-page.js";

/** Writes the page, with each of its charts as SVG and CSV. */
async function writePage(writer: ReportWriter, page: (paint: Painter) => Promise<string>): Promise<void> {
  const text = await page(async (figures) => {
    const drawn: Drawn[] = [];
    for (const figure of figures.filter(({ rows }) => rows.length > 0)) {
      writer.add(writer.chart(`${figure.name}.csv`), csvText(figure.rows));
      drawn.push(await draw(figure, writer.chart(`${figure.name}.svg`), writer));
    }
    return drawn;
  });
  writer.add(writer.folder.files.page, text);
}

export async function writeReport(folder: ReportFolder, analysis: Analysis): Promise<void> {
  const [writer, { files }, { gain }] = [new ReportWriter(folder), folder, analysis];
  const gainAt = gain.online?.gainAt.map((own, row) => ({ t: row + 1, gain: own }));
  const tables: Record<string, Datum[]> = {
    predictions: predictionRows(analysis),
    cost: analysis.costs.map((line) => ({ ...line })),
    ...(gainAt && { "gain-at-t": gainAt }),
  };
  for (const [name, rows] of Object.entries(tables)) writer.add(writer.chart(`${name}.csv`), csvText(rows));
  await writePage(writer, (paint) => runPage(analysis, paint));
  await draw(overview(analysis), files.svg, writer);
  await writer.addGains(gainCsv(gain), gainEvents(gain));
  writer.add(files.json, jsonText(gain));
  await writer.commit();
}

export async function writeComparison(folder: ReportFolder, all: Analysis[], comparison: RunComparison): Promise<void> {
  const writer = new ReportWriter(folder);
  await writePage(writer, (paint) => comparisonPage(all, comparison, paint));
  writer.add(folder.files.comparison, jsonText(comparison));
  await writer.commit();
}
