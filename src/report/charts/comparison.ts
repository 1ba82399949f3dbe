import { uniq } from "es-toolkit";
import { skillOf } from "../../gain/stats/compare.js";
import type { Analysis } from "../analysis.js";
import { isComparedByLoss, type RunComparison, wordingOfAll } from "../comparison.js";
import { flat } from "../csv.js";
import { judgedIn } from "../gain.js";
import type { Figure } from "./figure.js";
import { errorBars, gainAxis, intervalChart, type Layers, number, ordered, withLegend, ZERO } from "./parts.js";
import { IN_DATE_ORDER, IN_TURN, runningRows } from "./walk-forward.js";

export function curveFigures(analyses: Analysis[], comparison: RunComparison): Figure[] {
  const wording = wordingOfAll(comparison);
  const y = gainAxis(isComparedByLoss(comparison));
  const names = analyses.map(({ name }) => name);
  const color = ordered("run", names);
  const curve = (kind: "running" | "runningOnline", x: typeof IN_TURN): Pick<Figure, "rows" | "spec"> => ({
    rows: analyses.flatMap(({ name: run, [kind]: points }) =>
      runningRows(points, "skill").map((row) => ({ run, ...row })),
    ),
    spec: { layer: [ZERO, { mark: "line", encoding: { x, y, color: withLegend(color) } }] },
  });
  const periods = analyses.flatMap(({ name: run, gain }) =>
    (judgedIn(gain)?.periods ?? [])
      .filter(skillOf)
      .map((period) => ({ run, phase: period.evalSet, n: period.n, ...flat(skillOf(period)) })),
  );
  const order = uniq(analyses.flatMap(({ chain }) => chain.timeline)).filter((period) =>
    periods.some(({ phase }) => phase === period),
  );
  return [
    { name: "running-gain", title: "Running walk-forward gain", ...curve("running", IN_DATE_ORDER) },
    { name: "online-gain", title: "Running online gain", ...curve("runningOnline", IN_TURN) },
    {
      name: "gain-by-period",
      title: `${wording.rows}: gain by ${wording.period.toLowerCase()}`,
      rows: periods,
      spec: intervalChart({ x: ordered("phase", order), y, series: color }),
    },
  ];
}

export function paretoFigures(comparison: RunComparison): Figure[] {
  const { entrants } = comparison;
  const wording = wordingOfAll(comparison);
  const isByLoss = isComparedByLoss(comparison);
  return (["gain", "reward"] as const).map((measure) => {
    const isGain = measure === "gain";
    const rows = entrants.flatMap(({ name: run, common, cost, onFrontier }) => {
      if (!common) return [];
      const [low, high] = common.interval;
      return { run, ...cost, value: common[measure], ...(isGain && { low, high }), onFrontier: onFrontier[measure] };
    });
    const x = {
      ...number("tokens", "Tokens to learn and answer"),
      scale: { zero: true },
      axis: { tickCount: 5, format: "~s" },
    };
    // An axis that starts near the scores would make noise look large. No loss comes near zero.
    const scale = { zero: isGain || !isByLoss };
    const y = { ...number("value", isGain ? gainAxis(isByLoss).title : wording.skill), scale };
    const encoding = { x, y };
    const names = entrants.map(({ name }) => name);
    const color = withLegend(ordered("run", names));
    const layer: Layers = [
      {
        transform: [{ filter: "datum.onFrontier" }],
        mark: { type: "line", interpolate: "step-after", color: "#999", strokeDash: [4, 3] },
        encoding,
      },
      ...(isGain ? [errorBars({ x, color }, y)] : []),
      { mark: { type: "point", filled: true, size: 90, opacity: 1 }, encoding: { ...encoding, color } },
    ];
    const title = `Frontier of ${isGain ? measure : isByLoss ? "loss" : "score"} against cost`;
    return { name: `pareto-${measure}`, title, rows, spec: { layer } };
  });
}
