// Charts of held-out rows, phase by phase.

import { max } from "d3-array";
import { clamp } from "es-toolkit";
import { CONTROLS } from "../../evaluate/controls/registry.js";
import { RELATIONS, type Relation } from "../../gain/chain.js";
import { gainFormat } from "../../gain/stats/format.js";
import { signed } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import { type Datum, flat } from "../csv.js";
import { measuresIn, wordingOf } from "../measures.js";
import type { Figure } from "./figure.js";
import {
  banded,
  category,
  intervalChart,
  isMany,
  LABEL_COLUMNS,
  labelled,
  number,
  ordered,
  slanted,
  withLegend,
} from "./parts.js";
import { wrappedLabels } from "./text.js";

/** A matrix with more columns than this is wider than a phone, so that its cells can hold their figures. */
const PHONE_COLUMNS = 5;

function relationsIn({ gain }: Analysis): Relation[] {
  const hasProbes = gain.phases.some(({ cells }) => cells.some(({ relation }) => relation === "probe"));
  return RELATIONS.filter((relation) => hasProbes || relation !== "probe");
}

export function phaseAxis({ gain }: Analysis) {
  const names = gain.phases.map(({ name }) => name);
  return ordered("phase", names);
}

function heldOutTitle({ gain }: Analysis): string {
  return `Held-out ${wordingOf(gain).period.toLowerCase()}`;
}

/** Every phase's cells or, where there are many held-out sets, its cells pooled by relation. */
export function chartedCells({ gain, first }: Analysis) {
  return gain.phases.flatMap(({ name: phase, cells, relations }) =>
    isMany(first.plan.evalSets)
      ? relations.map((pooled) => ({ ...pooled, phase, evalSet: String(pooled.relation) }))
      : cells.map((cell) => ({ ...cell, phase })),
  );
}

/** gain.svg: every cell in one picture. */
export function overview(analysis: Analysis): Figure {
  const { phases } = analysis.gain;
  const { evalSets } = analysis.first.plan;
  const measures = measuresIn(analysis.gain);
  const isPooled = isMany(evalSets);
  const rows = chartedCells(analysis).flatMap(({ phase, evalSet, relation, control, ...cell }) =>
    measures.flatMap(({ difference: measure, of }) =>
      of(cell) ? { phase, evalSet, relation, control: `against ${control}`, measure, ...flat(of(cell)) } : [],
    ),
  );
  const shape = {
    field: "relation",
    title: `${wordingOf(analysis.gain).period} is`,
    scale: { domain: relationsIn(analysis), range: ["square", "circle", "triangle-up", "diamond"] },
  };
  const { transform, layer } = intervalChart({
    x: phaseAxis(analysis),
    y: number("gain", null),
    series: ordered("evalSet", isPooled ? relationsIn(analysis) : evalSets, heldOutTitle(analysis)),
    points: isPooled ? {} : { shape },
  });
  return {
    name: "gain",
    title: "Gain after each phase, with paired 95% intervals",
    rows,
    spec: {
      transform,
      facet: {
        row: { field: "control", title: null, sort: CONTROLS.map(({ name }) => `against ${name}`) },
        column: { field: "measure", title: null, sort: measures.map(({ difference }) => difference) },
      },
      ...(measures.some(({ key }) => key === "loss") && { resolve: { scale: { y: "independent" } } }),
      spec: { width: clamp(phases.length * Math.max(60, 14 * evalSets.length), 300, 700), height: 170, layer },
    },
  };
}

export function relationFigures(analysis: Analysis): Figure[] {
  const { phases } = analysis.gain;
  const { caveat } = wordingOf(analysis.gain);
  const order = relationsIn(analysis).map((relation) =>
    relation === "current" && caveat ? `current (${caveat})` : relation,
  );
  return CONTROLS.flatMap(({ name: control }) =>
    measuresIn(analysis.gain).map(({ key, difference, of }) => ({
      name: `gain-${control}-${key}`,
      title: `Against ${control}: ${difference.toLowerCase()}`,
      rows: phases.flatMap(({ name: phase, relations }) =>
        relations
          .filter((pooled) => pooled.control === control && of(pooled))
          .map((pooled) => ({
            phase,
            periods: order[RELATIONS.indexOf(pooled.relation)],
            n: pooled.n,
            ...flat(of(pooled)),
          })),
      ),
      spec: intervalChart({ x: phaseAxis(analysis), y: number("gain", difference), series: ordered("periods", order) }),
    })),
  );
}

export function matrixFigures(analysis: Analysis): Figure[] {
  const { phases } = analysis.gain;
  const { evalSets } = analysis.first.plan;
  const isDense = isMany(phases) || isMany(evalSets);
  const names = phases.map(({ name }) => name);
  return measuresIn(analysis.gain).map(({ key, difference, of }) => {
    const rows = phases.flatMap(({ name: phase, cells }) =>
      cells.flatMap((cell) => {
        const comparison = cell.control === "stateless" && of(cell);
        if (!comparison) return [];
        const text = `${gainFormat(comparison)(comparison.gain)}${cell.relation === "current" ? "†" : ""}\n${comparison.normalised === null ? "" : `(${signed(comparison.normalised)})`}`;
        return { phase, evalSet: cell.evalSet, relation: cell.relation, n: cell.n, ...flat(comparison), text };
      }),
    );
    const edge = key === "loss" ? (max(rows, ({ gain }: Datum) => Math.abs(Number(gain))) ?? 0) || 1 : 0.5;
    const color = {
      ...number("gain", null),
      ...(!isDense && { legend: null }),
      scale: { domain: [-edge, 0, edge], range: ["#f0a071", "#f7f7f7", "#6db3e0"], clamp: true },
    };
    return {
      name: `matrix-${key}`,
      title: difference,
      rows,
      spec: {
        ...(!isDense && evalSets.length > PHONE_COLUMNS && { width: 48 * evalSets.length }),
        height: isDense ? 260 : 40 * names.length,
        encoding: {
          x: slanted(ordered("evalSet", evalSets, heldOutTitle(analysis))),
          y: {
            ...category("phase", rows),
            axis: { values: labelled(names), labelExpr: wrappedLabels(names, LABEL_COLUMNS.axis) },
          },
        },
        layer: [
          { mark: { type: "rect", ...(!isDense && { stroke: "white" }) }, encoding: { color } },
          ...(isDense ? [] : [{ mark: { type: "text", dy: -6 }, encoding: { text: { field: "text" } } } as const]),
        ],
      },
    };
  });
}

export function withinFigures(analysis: Analysis): Figure[] {
  const measures = measuresIn(analysis.gain);
  return labelled(analysis.gain.phases.filter(({ within }) => within.length > 0)).map(({ name, within }) => {
    const rows = within.flatMap((point) => {
      const [shown] = measures.filter(({ of }) => of(point));
      return shown
        ? { step: point.step, evalSet: point.evalSet, n: point.n, measure: shown.measure, ...flat(shown.of(point)) }
        : [];
    });
    const encoding = {
      x: { ...number("step", "Step"), axis: { tickMinStep: 1 } },
      color: withLegend(category("evalSet", rows, heldOutTitle(analysis))),
    };
    return { name: `within-${name}`, title: `While ${name} trains`, rows, spec: { layer: banded(encoding) } };
  });
}
