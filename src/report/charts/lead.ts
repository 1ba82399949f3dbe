// The one chart that follows a report's opening sentences.

import type { Knowledge } from "../../gain/measures/knowledge.js";
import { skillOf } from "../../gain/stats/compare.js";
import type { Analysis } from "../analysis.js";
import { isComparedByLoss, type RunComparison } from "../comparison.js";
import { flat } from "../csv.js";
import { passRateFigure } from "../episodes.js";
import { armName, periodName } from "../knowledge.js";
import { isByLoss } from "../measures.js";
import type { Figure } from "./figure.js";
import { category, gainAxis, intervalChart, LABEL_COLUMNS, number, ZERO } from "./parts.js";
import { chartedCells, phaseAxis } from "./phases.js";
import { wrapped, wrappedLabels } from "./text.js";

function unseenFigure({ gain }: Analysis): Figure {
  const rows = (gain.walkForward?.periods ?? []).flatMap((period) => {
    const skill = skillOf(period);
    return skill ? { period: period.evalSet, state: period.phase, n: period.n, on: "unseen", ...flat(skill) } : [];
  });
  const spec = intervalChart({
    x: category("period", rows),
    y: gainAxis(isByLoss(gain)),
    series: category("on", rows),
  });
  return {
    name: "summary",
    title: "Gain on each period, before it was learned from: bars are 95% intervals",
    rows,
    spec,
  };
}

function heldOutFigure(analysis: Analysis): Figure {
  const byLoss = isByLoss(analysis.gain);
  const rows = chartedCells(analysis).flatMap((cell) => {
    const skill = cell.control === "stateless" && skillOf(cell);
    return skill && Boolean(skill.unit) === byLoss
      ? { phase: cell.phase, on: cell.evalSet, n: cell.n, ...flat(skill) }
      : [];
  });
  const spec = intervalChart({ x: phaseAxis(analysis), y: gainAxis(byLoss), series: category("on", rows) });
  return { name: "summary", title: "Gain on held-out rows after each phase: bars are 95% intervals", rows, spec };
}

function knowledgeFigure({ periods }: Knowledge): Figure {
  const rows = periods.flatMap((period) =>
    period.scores.map(({ arm, questions, right: { share, interval } }) => ({
      period: periodName(period),
      answeredBy: armName({ arm }),
      n: questions,
      share,
      low: interval[0],
      high: interval[1],
    })),
  );
  const spec = intervalChart({
    x: category("period", rows),
    y: { ...number("share", "Share right"), scale: { domain: [0, 1] } },
    series: category("answeredBy", rows),
  });
  return { name: "summary", title: "What the latest state knows: bars are 95% intervals", rows, spec };
}

export function leadFigure(analysis: Analysis): Figure {
  const { phases, knowledge } = analysis.gain;
  if (knowledge) return knowledgeFigure(knowledge);
  if (phases.some(({ episodes }) => episodes?.some(({ length }) => length !== null))) return passRateFigure(phases);
  const unseen = unseenFigure(analysis);
  return unseen.rows.length > 0 ? unseen : heldOutFigure(analysis);
}

export function comparisonLeadFigure(comparison: RunComparison): Figure {
  const rows = comparison.entrants.flatMap(({ name: run, common }) => (common ? { run, ...flat(common) } : []));
  const runs = category("run", rows);
  const names = runs.scale.domain;
  const y = { ...runs, axis: { labelExpr: wrappedLabels(names, LABEL_COLUMNS.axis) } };
  const lines = Math.max(...names.map((name) => wrapped(name, LABEL_COLUMNS.axis).split("\n").length));
  const x = gainAxis(isComparedByLoss(comparison));
  return {
    name: "summary",
    title: "Each run's gain: bars are 95% intervals",
    rows,
    spec: {
      height: names.length * (11 + 13 * lines),
      layer: [
        { ...ZERO, encoding: { x: { datum: 0, type: "quantitative" } } },
        { mark: { type: "rule", color: "#0072b2" }, encoding: { y, x: { ...x, field: "low" }, x2: { field: "high" } } },
        { mark: { type: "point", filled: true, size: 70, opacity: 1, color: "#0072b2" }, encoding: { y, x } },
      ],
    },
  };
}
