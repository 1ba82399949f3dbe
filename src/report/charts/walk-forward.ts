// Charts of the answers that were given before their period was trained on.

import { byPeriod } from "../../gain/pairs.js";
import type { Control } from "../../gain/prediction.js";
import { compareSkill } from "../../gain/stats/compare.js";
import { forwardPairs, type RunningPoint } from "../../gain/verdict/walk-forward.js";
import type { Analysis } from "../analysis.js";
import { type Datum, flat } from "../csv.js";
import { judgedIn } from "../gain.js";
import { isByLoss, measuresIn } from "../measures.js";
import type { Figure } from "./figure.js";
import {
  banded,
  category,
  DATE,
  gainAxis,
  intervalChart,
  isMany,
  type Layers,
  number,
  ordered,
  slanted,
  ZERO,
} from "./parts.js";

export const IN_DATE_ORDER = number("filings", "Rows answered, in date order");
export const IN_TURN = number("filings", "Rows answered, t");

/** The column `filings` counts rows of any kind. */
export function runningRows(running: RunningPoint[], measure: "skill" | "accuracy"): Datum[] {
  return running.flatMap(({ rows: filings, date, evalSet, [measure]: comparison }) =>
    comparison ? { filings, date, evalSet, ...flat(comparison) } : [],
  );
}

export function runningFigures(analysis: Analysis, kind: "walk-forward" | "online"): Figure[] {
  const running = kind === "online" ? analysis.runningOnline : analysis.running;
  const x = kind === "online" ? IN_TURN : IN_DATE_ORDER;
  const isLoss = running.some(({ skill }) => skill?.unit);
  const measures = measuresIn(analysis.gain).filter(({ key }) => (key === "loss") === isLoss);
  return measures.flatMap(({ key, measure, difference }) => {
    const title = measure.toLowerCase();
    const rows = runningRows(running, key === "accuracy" ? "accuracy" : "skill");
    const sides = rows.flatMap(({ filings, date, reward, controlReward }) => [
      { filings, date, side: "chain", reward },
      { filings, date, side: "stateless", reward: controlReward },
    ]);
    const y = { ...number("reward", "Mean so far"), scale: isLoss ? { zero: false } : { domain: [0, 1] } };
    return [
      {
        name: `${kind}-reward-${key}`,
        title: isLoss ? "Loss: nats a token" : `Score so far: ${title}`,
        rows: sides,
        spec: { mark: "line", encoding: { x, y, color: category("side", sides) } },
      },
      {
        name: `${kind}-gain-${key}`,
        title: `${difference}: over the rows so far`,
        rows,
        spec: { layer: banded({ x }, difference) },
      },
    ];
  });
}

export function sourcesFigure({ gain }: Analysis): Figure {
  const judged = judgedIn(gain);
  const sets = judged?.labelled
    ? [...(isMany(judged.periods) ? [] : judged.periods), { ...judged, evalSet: "all" }]
    : [];
  const rows = sets.flatMap(({ evalSet, sources: { format, prior, text } }) => [
    { evalSet, source: "answer's format", gain: format },
    { evalSet, source: "label prior", gain: prior },
    { evalSet, source: "the text", gain: text },
  ]);
  const source = category("source", rows);
  const periods = slanted(category("evalSet", rows));
  const x = { ...periods, scale: { ...periods.scale, paddingInner: 0.4 } };
  const layer: Layers = [
    { mark: "bar", encoding: { x, xOffset: source, y: number("gain", "Change"), color: source } },
    ZERO,
  ];
  return { name: "sources", title: "Where the change in plain accuracy comes from", rows, spec: { layer } };
}

export function seedsFigure({ gain, runs }: Analysis): Figure {
  const skills = runs.length > 1 ? (judgedIn(gain)?.skillByRun ?? []) : [];
  const rows = skills.map((skill, run) => ({ seed: String(runs[run]?.recipe.trainingSeed), gain: skill }));
  const x = { ...category("seed", rows, "Training seed"), axis: { labelAngle: 0 } };
  const layer: Layers = [
    ZERO,
    { mark: { type: "point", filled: true, size: 80 }, encoding: { x, y: gainAxis(isByLoss(gain)) } },
  ];
  return { name: "seeds", title: "The verdict's gain by seed", rows, spec: { layer } };
}

export function pnlFigure({ pnl }: Analysis): Figure {
  const rows = pnl.days.flatMap(({ date, filings, chain, stateless, alwaysLong }) => [
    { date, filings, strategy: "chain", total: chain },
    { date, filings, strategy: "stateless", total: stateless },
    { date, filings, strategy: "always long", total: alwaysLong },
  ]);
  const y = { ...number("total", "Total, as a share of a day's stake"), axis: { format: "%" } };
  const encoding = { x: DATE, y, color: category("strategy", rows) };
  const layer: Layers = [ZERO, { mark: { type: "line", interpolate: "step-after" }, encoding }];
  return { name: "pnl", title: "Profit and loss so far", rows, spec: { layer } };
}

/** The verdict's rows against each control that answers them, period by period. */
export function controlsFigure({ gain, chain, settings }: Analysis): Figure {
  const others = judgedIn(gain)?.controls.map(({ control }) => control) ?? [];
  const controls: Control[] = others.length > 0 ? ["stateless", ...others] : [];
  const rows = controls.flatMap((control) => {
    const pairs = forwardPairs(chain, control);
    return [...byPeriod(pairs), ["all", pairs] as const].flatMap(([phase, period]) => {
      const skill = compareSkill(period, { clusterBy: settings.clusterBy });
      return skill ? { phase, control, n: period.length, ...flat(skill) } : [];
    });
  });
  const periods = [...chain.timeline, "all"].filter((period) => rows.some(({ phase }) => phase === period));
  const series = ordered("control", controls, "Against");
  const spec = intervalChart({ x: ordered("phase", periods), y: gainAxis(isByLoss(gain)), series });
  return { name: "controls", title: "Gain against each control", rows, spec };
}
