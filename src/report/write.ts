// A report's files. Each is replaced whole, so a reader never sees half of one.
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { ReportFolder, RunFolder } from "../store/run-folder.js";
import { writeGainEvents } from "../store/tensorboard.js";
import { ASIDE_SUFFIX, remove, writeIfChanged } from "../support/durable.js";
import { ifMissing } from "../support/errors.js";
import { jsonText } from "../support/json.js";
import type { Analysis } from "./analysis.js";
import { type Drawn, draw } from "./charts/figure.js";
import { overview } from "./charts/phases.js";
import type { RunComparison } from "./comparison.js";
import { csvText, type Datum, gainCsv } from "./csv.js";
import { comparisonPage } from "./page/comparison-page.js";
import { predictionRows } from "./page/predictions.js";
import { type Painter, runPage } from "./page/run-page.js";

/** Writes the page with its charts and tables, and removes those that it no longer has. */
async function writePage(
  folder: ReportFolder,
  tables: Record<string, Datum[]>,
  page: (paint: Painter) => Promise<string>,
): Promise<void> {
  for (const path of Object.values(folder.files)) await remove(path + ASIDE_SUFFIX);
  const written = new Set<string>();
  const pathOf = (file: string): string => {
    written.add(file);
    return join(folder.charts, file);
  };
  const text = await page(async (figures) => {
    const drawn: Drawn[] = [];
    for (const figure of figures.filter(({ rows }) => rows.length > 0)) {
      await writeIfChanged(pathOf(`${figure.name}.csv`), csvText(figure.rows));
      drawn.push(await draw(figure, pathOf(`${figure.name}.svg`)));
    }
    return drawn;
  });
  for (const [name, rows] of Object.entries(tables)) await writeIfChanged(pathOf(`${name}.csv`), csvText(rows));
  await writeIfChanged(folder.files.page, text);
  for (const file of (await readdir(folder.charts).catch(ifMissing)) ?? []) {
    if (!written.has(file)) await remove(join(folder.charts, file));
  }
}

export async function writeReport(folder: ReportFolder, analysis: Analysis): Promise<void> {
  const { files } = folder;
  const gainAt = analysis.gain.online?.gainAt.map((gain, row) => ({ t: row + 1, gain }));
  const tables = {
    predictions: predictionRows(analysis),
    cost: analysis.costs.map((line) => ({ ...line })),
    ...(gainAt && { "gain-at-t": gainAt }),
  };
  await writePage(folder, tables, (paint) => runPage(analysis, paint));
  await draw(overview(analysis), files.svg);
  if ((await writeIfChanged(files.csv, gainCsv(analysis.gain))) || !existsSync(files.events)) {
    await writeGainEvents(files.events, analysis.gain);
  }
  await writeIfChanged(files.json, jsonText(analysis.gain));
  await remove(files.comparison);
}

export async function writeComparison(folder: ReportFolder, all: Analysis[], comparison: RunComparison): Promise<void> {
  const { json, csv, svg, events } = folder.files;
  await writePage(folder, {}, (paint) => comparisonPage(all, comparison, paint));
  await writeIfChanged(folder.files.comparison, jsonText(comparison));
  for (const path of [json, csv, svg, events]) await remove(path);
}

/** Takes away the named phases' results and the report on them. The stored answers that they came from stay. */
export async function withdrawResults(folder: RunFolder, phases: string[]): Promise<void> {
  const { files, charts } = folder.report;
  for (const path of [
    ...Object.values(files),
    charts,
    ...phases.flatMap((name) => Object.values(folder.results(name))),
  ]) {
    await remove(path);
  }
}
