// The one chart that follows a report's opening sentences.

import { skillOf } from "../../gain/stats/compare.js";
import type { Analysis } from "../analysis.js";
import type { RunComparison } from "../comparison.js";
import { flat } from "../csv.js";
import { passRateFigure } from "../episodes.js";
import { isByLoss } from "../measures.js";
import type { Figure } from "./figure.js";
import { byPhase, category, gainAxis, isMany, ZERO } from "./parts.js";

function unseenFigure({ gain }: Analysis): Figure {
  const periods = gain.walkForward?.periods.filter(skillOf) ?? [];
  const rows = periods.map((own) => ({
    period: own.evalSet,
    state: own.phase,
    n: own.n,
    on: "unseen",
    ...flat(skillOf(own)),
  }));
  const axes = { place: "period", value: gainAxis(isByLoss(gain)) };
  return {
    name: "summary",
    title: "Gain on each period, before it was learned from: bars are 95% intervals",
    rows,
    spec: byPhase(
      rows.map(({ period }) => period),
      "on",
      ["unseen"],
      null,
      {},
      axes,
    ),
  };
}

/** Each stage's own line, or where there are many, those of the earlier, the current and the later ones together. */
function heldOutFigure({ gain, first: { plan } }: Analysis): Figure {
  const [byLoss, isPooled] = [isByLoss(gain), isMany(plan.evalSets)];
  const rows = gain.phases.flatMap(({ name: phase, cells, relations }) =>
    (isPooled ? relations.map((own) => ({ ...own, evalSet: own.relation })) : cells).flatMap((own) => {
      const skill = own.control === "stateless" && skillOf(own);
      return skill && Boolean(skill.unit) === byLoss ? { phase, on: own.evalSet, n: own.n, ...flat(skill) } : [];
    }),
  );
  const phases = gain.phases.map(({ name }) => name);
  return {
    name: "summary",
    title: "Gain on held-out rows after each phase: bars are 95% intervals",
    rows,
    spec: byPhase(
      phases,
      "on",
      category("on", rows).scale.domain,
      null,
      {},
      { place: "phase", value: gainAxis(byLoss) },
    ),
  };
}

export function leadFigure(analysis: Analysis): Figure {
  const [passRates, unseen] = [passRateFigure(analysis.gain.phases), unseenFigure(analysis)];
  if (analysis.gain.phases.some(({ episodes }) => episodes?.some(({ length }) => length !== null))) return passRates;
  return unseen.rows.length > 0 ? unseen : heldOutFigure(analysis);
}

export function comparisonLeadFigure({ entrants }: RunComparison): Figure {
  const rows = entrants.flatMap(({ name: run, common }) => (common ? { run, ...flat(common) } : []));
  const [y, x] = [category("run", rows), gainAxis(entrants.some(({ common }) => common?.unit))];
  return {
    name: "summary",
    title: "Each run's gain: bars are 95% intervals",
    rows,
    spec: {
      width: 300,
      height: { step: 24 },
      layer: [
        { ...ZERO, encoding: { x: { datum: 0, type: "quantitative" } } },
        { mark: { type: "rule", color: "#0072b2" }, encoding: { y, x: { ...x, field: "low" }, x2: { field: "high" } } },
        { mark: { type: "point", filled: true, size: 70, opacity: 1, color: "#0072b2" }, encoding: { y, x } },
      ],
    },
  };
}
