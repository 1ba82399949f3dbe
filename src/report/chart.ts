import { parse, View } from "vega";
import { compile, type TopLevelSpec } from "vega-lite";
import { CONTROLS } from "../gain/prediction.js";
import { unique } from "../support/lists.js";
import type { Gain } from "./gain.js";

const MEASURES = ["Accuracy", "Balanced accuracy", "Balanced accuracy of the likelier label"];

function specOf({ phases }: Gain): TopLevelSpec {
  const values = phases.flatMap(({ name, cells }) =>
    cells.flatMap(({ evalSet, relation, control, ...cell }) =>
      [cell, cell.balanced, cell.likelier.balanced].flatMap((comparison, index) => {
        if (!comparison) return [];
        const [low, high] = comparison.interval;
        const measure = MEASURES[index];
        return {
          phase: name,
          evalSet,
          relation,
          control: `against ${control}`,
          measure,
          gain: comparison.gain,
          low,
          high,
        };
      }),
    ),
  );
  const evalSets = unique(values.map(({ evalSet }) => evalSet)).length;
  const placed = {
    x: {
      field: "phase",
      type: "ordinal",
      sort: phases.map(({ name }) => name),
      title: null,
      axis: { labelAngle: -30 },
    },
    xOffset: { field: "evalSet" },
    color: { field: "evalSet", type: "nominal", title: "Held-out period" },
  } as const;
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
      width: Math.max(220, phases.length * Math.max(60, 14 * evalSets)),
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
