import { uniq } from "es-toolkit";
import { skillOf } from "../../gain/stats/compare.js";
import type { Analysis } from "../analysis.js";
import { type RunComparison, wordingOfAll } from "../comparison.js";
import { flat } from "../csv.js";
import type { Figure } from "./figure.js";
import { byPhase, category, gainAxis, type Layers, number, ZERO } from "./parts.js";
import { IN_DATE_ORDER, IN_TURN, runningRows } from "./walk-forward.js";

export function curveFigures(all: Analysis[], comparison: RunComparison): Figure[] {
  const wording = wordingOfAll(comparison);
  const curves = (kind: "running" | "runningOnline") =>
    all.flatMap(({ name: run, [kind]: points }) => runningRows(points, "skill").map((row) => ({ run, ...row })));
  const value = gainAxis(comparison.entrants.some(({ common }) => common?.unit));
  const running = curves("running");
  const periods = all.flatMap(({ name: run, gain }) =>
    ((gain.walkForward ?? gain.learned)?.periods ?? [])
      .filter(skillOf)
      .map((own) => ({ run, phase: own.evalSet, n: own.n, ...flat(skillOf(own)) })),
  );
  const names = all.map(({ name }) => name);
  const color = { ...category("run", running), scale: { domain: names } };
  const order = uniq(all.flatMap(({ chain }) => chain.timeline)).filter((period) =>
    periods.some(({ phase }) => phase === period),
  );
  return [
    {
      name: "running-gain",
      title: "Running walk-forward gain",
      rows: running,
      spec: {
        layer: [ZERO, { mark: "line", encoding: { x: IN_DATE_ORDER, y: value, color } }],
      },
    },
    {
      name: "online-gain",
      title: "Running online gain",
      rows: curves("runningOnline"),
      spec: {
        layer: [ZERO, { mark: "line", encoding: { x: IN_TURN, y: value, color } }],
      },
    },
    {
      name: "gain-by-period",
      title: `${wording.rows}: gain by ${wording.period.toLowerCase()}`,
      rows: periods,
      spec: byPhase(order, "run", names, null, {}, { place: "phase", value }),
    },
  ];
}

export function paretoFigures(comparison: RunComparison): Figure[] {
  const [{ entrants }, wording] = [comparison, wordingOfAll(comparison)];
  return (["gain", "reward"] as const).map((measure) => {
    const rows = entrants.flatMap(({ name: run, common, cost, onFrontier }) =>
      common ? { run, ...cost, value: common[measure], onFrontier: onFrontier[measure] } : [],
    );
    const isByLoss = entrants.some(({ common }) => common?.unit);
    const isLoss = measure === "reward" && isByLoss;
    const encoding = {
      x: number("deviceSeconds", "Device seconds to learn and answer"),
      y: {
        ...number("value", measure === "gain" ? gainAxis(isByLoss).title : wording.skill),
        scale: { zero: false, padding: 12 },
      },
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
    return {
      name: `pareto-${measure}`,
      title: `Frontier of ${isLoss ? "loss" : measure} against cost`,
      rows,
      spec: { layer },
    };
  });
}
