// What several charts have in common.

import { clamp, range, uniq } from "es-toolkit";
import type { Encoding } from "vega-lite/types_unstable/encoding.js";
import type { LayerSpec, UnitSpec } from "vega-lite/types_unstable/spec/index.js";
import type { Datum } from "../csv.js";
import { wrapped, wrappedLabels } from "./text.js";

export type Layers = LayerSpec<string>["layer"];

export const ZERO: UnitSpec<string> = {
  data: { values: [{}] },
  mark: { type: "rule", color: "#555" },
  encoding: { y: { datum: 0, type: "quantitative" } },
};

export function number(field: string, title: string | null) {
  return { field, type: "quantitative", title } as const;
}

export function ordered(field: string, domain: string[], title: string | null = null) {
  return { field, type: "nominal" as const, title, scale: { domain } };
}

/** A category in the order in which the rows have its values. */
export function category(field: string, rows: Datum[], title: string | null = null) {
  return ordered(field, uniq(rows.map((row) => String(row[field]))), title);
}

type Category = ReturnType<typeof ordered>;

/** The characters that fit across a legend, and beside an axis. */
export const LABEL_COLUMNS = { legend: 44, axis: 20 };

/** For colours whose names are the user's, and may be long. */
export function withLegend(series: Category) {
  const names = series.scale.domain;
  const longest = Math.max(...names.map(({ length }) => length));
  const columns = clamp(Math.floor(LABEL_COLUMNS.legend / (longest + 4)), 1, 4);
  return { ...series, legend: { columns, labelExpr: wrappedLabels(names, LABEL_COLUMNS.legend) } };
}

/** The labels of more categories than this would overlap if they had several lines. */
const MOST_WRAPPED = 4;

/** For a horizontal axis whose names may be long, or many. `position` is a Vega expression for a tick's index in them. */
function slantedLabels(names: string[], position: string) {
  const hasRoom = names.length <= MOST_WRAPPED;
  const labels = hasRoom ? names.map((name) => wrapped(name, LABEL_COLUMNS.axis)) : names;
  return { labelExpr: `${JSON.stringify(labels)}[${position}]`, labelAngle: hasRoom ? -30 : -60 };
}

export function slanted(x: Category) {
  const names = x.scale.domain;
  const labels = slantedLabels(names, `indexof(${JSON.stringify(names)}, datum.value)`);
  return { ...x, axis: { values: labelled(names), ...labels } };
}

export function gainAxis(isLoss: boolean) {
  return number("gain", isLoss ? "Gain, in nats a token" : "Gain");
}

export function positionAxis(field: string) {
  return { ...number(field, "Position in the text"), scale: { zero: true }, axis: { tickMinStep: 1, format: ",d" } };
}

/** Beyond this, phases or periods can't each have a separate colour, label or chart. */
const MOST_APART = 12;

export function isMany({ length }: readonly unknown[]): boolean {
  return length > MOST_APART;
}

/** As many items as can be labelled, evenly spaced. */
export function labelled<Item>(items: readonly Item[]): Item[] {
  return items.filter((_, index) => index % Math.ceil(items.length / MOST_APART) === 0);
}

export const DATE = {
  field: "date",
  type: "temporal",
  title: null,
  scale: { type: "utc" },
  axis: { tickCount: 5, format: "%b %Y" },
} as const;

/** The share of the distance between two categories over which one category's points are spread. */
const SPREAD = 0.6;

interface IntervalChart {
  x: Category;
  /** The point estimate. The rows also need its confidence interval, as `low` and `high`. */
  y: ReturnType<typeof number> & { scale?: { domain: number[] } };
  /** Each series has a colour, and is offset a little from the others. */
  series: Category;
  /** Further encodings of the points. */
  points?: Encoding<string>;
}

/** Points with error bars, category by category. */
export function intervalChart({ x, y, series, points }: IntervalChart) {
  const categories = x.scale.domain;
  const order = series.scale.domain;
  const offset = `${SPREAD} * ((indexof(${JSON.stringify(order)}, datum.${series.field}) + 0.5) / ${order.length} - 0.5)`;
  const placed = {
    // A number, since Vega-Lite breaks a line at every category of an axis that has an offset.
    x: {
      ...number("place", null),
      scale: { domain: [-0.5, categories.length - 0.5], nice: false },
      axis: {
        values: labelled(range(categories.length)),
        ...slantedLabels(categories, "datum.value"),
        labelOverlap: false,
        grid: false,
      },
    },
    color: { ...withLegend(series), ...(order.length < 2 && { legend: null }) },
  } satisfies Encoding<string>;
  const layer: Layers = [
    ZERO,
    { mark: { type: "line", opacity: 0.35 }, encoding: { ...placed, y } },
    errorBars(placed, y, isMany(categories) ? 0.35 : 1),
    {
      mark: { type: "point", filled: true, size: isMany(categories) ? 16 : 60, opacity: 1 },
      encoding: { ...placed, y, ...points },
    },
  ];
  return {
    transform: [{ calculate: `indexof(${JSON.stringify(categories)}, datum.${x.field}) + ${offset}`, as: "place" }],
    layer,
  };
}

/** A bar from each row's `low` to its `high`, on the axis `y`. */
export function errorBars(encoding: Encoding<string>, y: ReturnType<typeof number>, opacity = 1): UnitSpec<string> {
  return {
    mark: { type: "rule", opacity },
    encoding: { ...encoding, y: { ...y, field: "low" }, y2: { field: "high" } },
  };
}

/** A line of points along a number, each with its bar. */
export function withErrorBars(encoding: Encoding<string>, y: ReturnType<typeof number>): Layers {
  return [ZERO, { mark: { type: "line", point: true }, encoding: { ...encoding, y } }, errorBars(encoding, y)];
}

/** A curve of `gain` within its band from `low` to `high`. */
export function banded(encoding: Encoding<string>, title = "Gain"): Layers {
  return [
    ZERO,
    {
      mark: { type: "area", opacity: 0.15 },
      encoding: { ...encoding, y: number("low", title), y2: { field: "high" } },
    },
    { mark: "line", encoding: { ...encoding, y: number("gain", title) } },
  ];
}
