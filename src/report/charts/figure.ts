// A chart's numbers and how to draw them.

import { readFile } from "node:fs/promises";
import { uniq } from "es-toolkit";
import type { TopLevelSpec } from "vega-lite";
import type { ReportWriter } from "../../store/report-files.js";
import { ifMissing } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import type { Datum } from "../csv.js";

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
}

/** Okabe and Ito's colours, which stay apart for colour-blind readers. */
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444", "#999933"];

const CONFIG: TopLevelSpec["config"] = {
  font: "Helvetica, Arial, sans-serif",
  aria: false,
  view: { continuousWidth: 360, continuousHeight: 200, stroke: null },
  title: { anchor: "start", fontSize: 13 },
  axis: { labelFontSize: 11, titleFontSize: 11, titleFontWeight: "normal", gridColor: "#eee", labelLimit: 160 },
  legend: {
    orient: "bottom",
    columns: 3,
    labelFontSize: 11,
    titleFontWeight: "normal",
    symbolOpacity: 1,
    labelLimit: 200,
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
  const [{ parse, View }, { compile }] = await Promise.all([import("vega"), import("vega-lite")]);
  const markup = await new View(parse(compile(spec).spec), { renderer: "none" }).toSVG();
  // XML has no way to hold most control characters.
  return markup.replace(/[\p{Cc}\uFFFE\uFFFF]/gu, " ");
}

/** Reuses one of the `earlier` SVGs if it was drawn from the same numbers: loading Vega takes a second. */
async function svgOf(figure: Figure, earlier: string[]): Promise<string> {
  const { rows: values, spec } = figure;
  // On two lines, since a long title widens the whole chart.
  const [text = "", ...subtitle] = figure.title.split(": ");
  const title = { text, subtitle };
  const whole = { title, ...spec, data: { values }, background: "white", config: CONFIG } as TopLevelSpec;
  const key = digest(whole).slice(0, 16);
  const stamp = `<!-- ${key} -->\n`;
  return earlier.find((svg) => svg.endsWith(stamp)) ?? withStableIds(await markupOf(whole), key) + stamp;
}

export async function draw(figure: Figure, path: string, writer: ReportWriter): Promise<Drawn> {
  const svg = await svgOf(figure, [(await readFile(path, "utf8").catch(ifMissing)) ?? ""]);
  writer.add(path, svg);
  return { ...figure, svg };
}

export async function drawInMemory(figures: Figure[], earlier: Drawn[]): Promise<Drawn[]> {
  const svgs = earlier.map(({ svg }) => svg);
  const drawn: Drawn[] = [];
  for (const figure of figures) drawn.push({ ...figure, svg: await svgOf(figure, svgs) });
  return drawn;
}
