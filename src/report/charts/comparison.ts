import { skillOf } from "../../gain/compare.js";
import { unique } from "../../support/lists.js";
import type { Analysis } from "../analysis.js";
import type { RunComparison } from "../comparison.js";
import { flat } from "../csv.js";
import type { Figure } from "./figure.js";
import { byPhase, category, type Layers, number, SKILL, ZERO } from "./parts.js";
import { FILINGS, runningRows } from "./walk-forward.js";

export function curveFigures(all: Analysis[]): Figure[] {
  const running = all.flatMap(({ name: run, running }) =>
    runningRows(running, "skill").map((row) => ({ run, ...row })),
  );
  const periods = all.flatMap(({ name: run, gain }) =>
    (gain.walkForward?.periods ?? [])
      .filter(skillOf)
      .map((own) => ({ run, phase: own.evalSet, n: own.n, ...flat(skillOf(own)) })),
  );
  const names = all.map(({ name }) => name);
  const color = { ...category("run", running), scale: { domain: names } };
  const order = unique(all.flatMap(({ chain }) => chain.timeline)).filter((period) =>
    periods.some(({ phase }) => phase === period),
  );
  return [
    {
      name: "running-gain",
      title: "Running walk-forward gain",
      rows: running,
      spec: { layer: [ZERO, { mark: "line", encoding: { x: FILINGS, y: number("gain", SKILL), color } }] },
    },
    {
      name: "gain-by-period",
      title: "Walk-forward gain by period",
      rows: periods,
      spec: byPhase(order, "run", names, null),
    },
  ];
}

export function paretoFigures({ entrants }: RunComparison): Figure[] {
  return (["gain", "reward"] as const).map((measure) => {
    const rows = entrants.flatMap(({ name: run, common, cost, onFrontier }) =>
      common ? { run, ...cost, value: common[measure], onFrontier: onFrontier[measure] } : [],
    );
    const encoding = {
      x: number("deviceSeconds", "Device seconds to learn and answer"),
      y: { ...number("value", SKILL), scale: { zero: false, padding: 12 } },
    };
    const color = { ...category("run", rows), scale: { domain: entrants.map(({ name }) => name) } };
    const layer: Layers = [
      {
        transform: [{ filter: "datum.onFrontier" }],
        mark: { type: "line", interpolate: "step-after", color: "#999", strokeDash: [4, 3] },
        encoding,
      },
      { mark: { type: "point", filled: true, size: 90, opacity: 1 }, encoding: { ...encoding, color } },
    ];
    return { name: `pareto-${measure}`, title: `Frontier of ${measure} against cost`, rows, spec: { layer } };
  });
}
