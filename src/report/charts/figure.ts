// A chart's numbers and how to draw them.

import { readFile } from "node:fs/promises";
import { relative } from "node:path";
import { mapValues, uniq } from "es-toolkit";
import type { TopLevelSpec } from "vega-lite";
import type { ReportWriter } from "../../store/report-files.js";
import { ifMissing } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { csvText, type Datum } from "../csv.js";
import { textWidth, wrapped } from "./text.js";

type WithoutData<Spec> = Spec extends unknown ? Omit<Spec, "data"> : never;

export interface Figure {
  /** The base name of the chart's SVG and CSV. */
  name: string;
  title: string;
  rows: Datum[];
  spec: WithoutData<TopLevelSpec>;
}

export interface Drawn extends Figure {
  svg: string;
  /** Where it is saved, relative to the page. */
  files?: { svg: string; csv: string };
}

/** Okabe and Ito's colours and then four of Tol's, which stay apart for colour-blind readers. */
const COLOURS = [
  ...["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444", "#999933"],
  ...["#882255", "#332288", "#44aa99", "#aaaaaa"],
];

/** With its axes and legend, a chart fits a phone. A page scales it up, and never down. */
const PHONE_SIZED = { width: 350, autosize: { type: "fit-x", contains: "padding" } } as const;

const CONFIG: TopLevelSpec["config"] = {
  font: "Helvetica, Arial, sans-serif",
  aria: false,
  lineBreak: "\n",
  view: { continuousHeight: 180, stroke: null },
  title: { anchor: "start", fontSize: 12, subtitleFontSize: 11 },
  axis: { labelFontSize: 11, titleFontSize: 11, titleFontWeight: "normal", gridColor: "#eee", labelLimit: 0 },
  legend: {
    orient: "bottom",
    columns: 3,
    labelFontSize: 11,
    titleFontWeight: "normal",
    symbolOpacity: 1,
    labelLimit: 0,
  },
  header: { labelFontSize: 12 },
  range: { category: COLOURS },
};

/** Vega numbers gradients and clips by how many the process has drawn, so equal charts would differ, and those of one page collide. */
function withStableIds(markup: string, key: string): string {
  const id = /(?<=<(?:linearGradient|clipPath) id="|="url\(#)\w+/g;
  const ids = uniq(markup.match(id) ?? []);
  return markup.replace(id, (match) => `id-${key}-${ids.indexOf(match)}`);
}

async function markupOf(spec: TopLevelSpec): Promise<string> {
  const [vega, { compile }] = await Promise.all([import("vega"), import("vega-lite")]);
  // Vega's types leave out textMetrics.
  Reflect.get(vega, "textMetrics").width = textWidth;
  const markup = await new vega.View(vega.parse(compile(spec).spec), { renderer: "none" }).toSVG();
  // XML has no way to hold most control characters.
  return markup.replace(/[\p{Cc}\uFFFE\uFFFF]/gu, " ");
}

/** Reuses one of the `earlier` SVGs if it was drawn from the same numbers: loading Vega takes a second. */
async function svgOf(figure: Figure, earlier: string[]): Promise<string> {
  const { rows: values, spec } = figure;
  const [text = "", ...rest] = figure.title.split(": ");
  const title = { text: wrapped(text, 48).split("\n"), subtitle: wrapped(rest.join(": "), 56).split("\n") };
  const size = "width" in spec || "facet" in spec ? {} : PHONE_SIZED;
  const whole = { title, ...size, ...spec, data: { values }, background: "white", config: CONFIG } as TopLevelSpec;
  const key = digest(whole).slice(0, 16);
  const stamp = `<!-- ${key} -->\n`;
  return earlier.find((svg) => svg.endsWith(stamp)) ?? withStableIds(await markupOf(whole), key) + stamp;
}

export async function draw(figure: Figure, path: string, writer: ReportWriter): Promise<Drawn> {
  const svg = await svgOf(figure, [(await readFile(path, "utf8").catch(ifMissing)) ?? ""]);
  writer.add(path, svg);
  return { ...figure, svg };
}

/** Saves the chart and its numbers, with links to both from a page in `pageFolder`. */
export async function saveFigure(
  figure: Figure,
  paths: Required<Drawn>["files"],
  pageFolder: string,
  writer: ReportWriter,
): Promise<Drawn> {
  writer.add(paths.csv, csvText(figure.rows));
  return { ...(await draw(figure, paths.svg, writer)), files: mapValues(paths, (path) => relative(pageFolder, path)) };
}

export async function drawInMemory(figures: Figure[], earlier: Drawn[]): Promise<Drawn[]> {
  const svgs = earlier.map(({ svg }) => svg);
  const drawn: Drawn[] = [];
  for (const figure of figures) drawn.push({ ...figure, svg: await svgOf(figure, svgs) });
  return drawn;
}
