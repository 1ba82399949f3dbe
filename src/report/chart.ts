import { parse, View } from "vega";
import { compile, type TopLevelSpec } from "vega-lite";
import type { Encoding } from "vega-lite/types_unstable/encoding.js";
import { CONTROLS } from "../gain/prediction.js";
import { range, unique } from "../support/lists.js";
import type { Gain } from "./gain.js";

const MEASURES = ["Accuracy", "Balanced accuracy", "Balanced accuracy of the likelier label"];

/** The share of the distance between two phases over which a phase's periods are spread. */
const SPREAD = 0.6;

function specOf({ phases }: Gain): TopLevelSpec {
  const evalSets = unique(phases.flatMap(({ cells }) => cells.map(({ evalSet }) => evalSet))).sort();
  const values = phases.flatMap(({ cells }, position) =>
    cells.flatMap(({ evalSet, relation, control, ...cell }) =>
      [cell, cell.balanced, cell.likelier.balanced].flatMap((comparison, index) => {
        if (!comparison) return [];
        const [low, high] = comparison.interval;
        // A number, since Vega-Lite breaks a line at every category of an axis that has an offset.
        const place = position + SPREAD * ((evalSets.indexOf(evalSet) + 0.5) / evalSets.length - 0.5);
        const measure = MEASURES[index];
        return { place, evalSet, relation, control: `against ${control}`, measure, gain: comparison.gain, low, high };
      }),
    ),
  );
  const labelExpr = `${JSON.stringify(phases.map(({ name }) => name))}[datum.value]`;
  const placed = {
    x: {
      field: "place",
      type: "quantitative",
      title: null,
      scale: { domain: [-0.5, phases.length - 0.5], nice: false },
      axis: { values: range(phases.length), labelExpr, labelAngle: -30, labelOverlap: false, grid: false },
    },
    color: { field: "evalSet", type: "nominal", title: "Held-out period", legend: { symbolOpacity: 1 } },
  } satisfies Encoding<string>;
  const gain = { field: "gain", type: "quantitative", title: "Gain" } as const;
  const shape = {
    field: "relation",
    title: "Period is",
    scale: { domain: ["past", "current", "future"], range: ["square", "circle", "triangle-up"] },
  };
  return {
    title: { text: "Gain after each phase", subtitle: "With paired 95% intervals", anchor: "start" },
    background: "white",
    data: { values },
    facet: {
      row: { field: "control", title: null, sort: CONTROLS.map((control) => `against ${control}`) },
      column: { field: "measure", title: null, sort: MEASURES },
    },
    spec: {
      width: Math.max(220, phases.length * Math.max(60, 14 * evalSets.length)),
      height: 180,
      layer: [
        { mark: { type: "rule", color: "#555" }, encoding: { y: { datum: 0, type: "quantitative" } } },
        { mark: { type: "line", opacity: 0.35 }, encoding: { ...placed, y: gain } },
        { mark: { type: "rule" }, encoding: { ...placed, y: { ...gain, field: "low" }, y2: { field: "high" } } },
        { mark: { type: "point", filled: true, size: 60, opacity: 1 }, encoding: { ...placed, y: gain, shape } },
      ],
    },
    config: { font: "sans-serif", header: { labelFontSize: 12 } },
  };
}

export function gainSvg(gain: Gain): Promise<string> {
  return new View(parse(compile(specOf(gain)).spec), { renderer: "none" }).toSVG();
}
