// Charts of held-out rows, phase by phase.

import { RELATIONS, type Relation } from "../../gain/chain.js";
import { gainFormat } from "../../gain/format.js";
import { CONTROLS } from "../../gain/prediction.js";
import { signed } from "../../support/words.js";
import type { Analysis } from "../analysis.js";
import { flat } from "../csv.js";
import { measuresIn, wordingOf } from "../measures.js";
import type { Figure } from "./figure.js";
import { banded, byPhase, category, number } from "./parts.js";

function relationsIn({ gain }: Analysis): Relation[] {
  const hasProbes = gain.phases.some(({ cells }) => cells.some(({ relation }) => relation === "probe"));
  return RELATIONS.filter((relation) => hasProbes || relation !== "probe");
}

/** gain.svg: every cell in one picture. */
export function overview(analysis: Analysis): Figure {
  const [{ phases }, { evalSets }] = [analysis.gain, analysis.first.plan];
  const rows = phases.flatMap(({ name: phase, cells }) =>
    cells.flatMap((cell) =>
      measuresIn(analysis.gain)
        .filter(({ of }) => of(cell))
        .map(({ measure, of }) => {
          const { evalSet, relation, control } = cell;
          return { phase, evalSet, relation, control: `against ${control}`, measure, ...flat(of(cell)) };
        }),
    ),
  );
  const shape = {
    field: "relation",
    title: `${wordingOf(analysis.gain).period} is`,
    scale: { domain: relationsIn(analysis), range: ["square", "circle", "triangle-up", "diamond"] },
  };
  const { transform, layer } = byPhase(
    phases.map(({ name }) => name),
    "evalSet",
    evalSets,
    `Held-out ${wordingOf(analysis.gain).period.toLowerCase()}`,
    { shape },
  );
  return {
    name: "gain",
    title: "Gain after each phase, with paired 95% intervals",
    rows,
    spec: {
      transform,
      facet: {
        row: { field: "control", title: null, sort: CONTROLS.map((control) => `against ${control}`) },
        column: { field: "measure", title: null, sort: measuresIn(analysis.gain).map(({ measure }) => measure) },
      },
      ...(measuresIn(analysis.gain).some(({ key }) => key === "loss") && { resolve: { scale: { y: "independent" } } }),
      spec: { width: Math.max(300, phases.length * Math.max(60, 14 * evalSets.length)), height: 170, layer },
    },
  };
}

export function relationFigures(analysis: Analysis): Figure[] {
  const { phases } = analysis.gain;
  const { caveat } = wordingOf(analysis.gain);
  const order = relationsIn(analysis).map((relation) =>
    relation === "current" && caveat ? `current (${caveat})` : relation,
  );
  return CONTROLS.flatMap((control) =>
    measuresIn(analysis.gain).map(({ key, measure, of }) => ({
      name: `gain-${control}-${key}`,
      title: `Against ${control}: ${measure.toLowerCase()}`,
      rows: phases.flatMap(({ name: phase, relations }) =>
        relations
          .filter((own) => own.control === control && of(own))
          .map((own) => ({ phase, periods: order[RELATIONS.indexOf(own.relation)], n: own.n, ...flat(of(own)) })),
      ),
      spec: byPhase(
        phases.map(({ name }) => name),
        "periods",
        order,
        null,
      ),
    })),
  );
}

export function matrixFigures(analysis: Analysis): Figure[] {
  const [{ phases }, { evalSets }] = [analysis.gain, analysis.first.plan];
  return measuresIn(analysis.gain).map(({ key, measure, of }) => {
    const rows = phases.flatMap(({ name: phase, cells }) =>
      cells.flatMap((cell) => {
        const own = cell.control === "stateless" && of(cell);
        if (!own) return [];
        const text = `${gainFormat(own)(own.gain)}${cell.relation === "current" ? "†" : ""}\n${own.normalised === null ? "" : `(${signed(own.normalised)})`}`;
        return { phase, evalSet: cell.evalSet, relation: cell.relation, n: cell.n, ...flat(own), text };
      }),
    );
    const color = {
      ...number("gain", null),
      legend: null,
      scale: { domain: [-0.5, 0, 0.5], range: ["#f0a071", "#f7f7f7", "#6db3e0"], clamp: true },
    };
    return {
      name: `matrix-${key}`,
      title: `Gain (normalised): ${measure.toLowerCase()}`,
      rows,
      spec: {
        width: { step: Math.max(52, Math.min(90, 340 / evalSets.length)) },
        height: { step: 40 },
        encoding: {
          x: {
            field: "evalSet",
            type: "nominal",
            title: `Held-out ${wordingOf(analysis.gain).period.toLowerCase()}`,
            scale: { domain: evalSets },
            axis: { labelAngle: 0 },
          },
          y: category("phase", rows),
        },
        layer: [
          { mark: { type: "rect", stroke: "white" }, encoding: { color } },
          { mark: { type: "text", lineBreak: "\n", dy: -6 }, encoding: { text: { field: "text" } } },
        ],
      },
    };
  });
}

export function withinFigures(analysis: Analysis): Figure[] {
  const { phases } = analysis.gain;
  return phases.map(({ name, within }) => {
    const rows = within.flatMap((own) => {
      const [shown] = measuresIn(analysis.gain).filter(({ of }) => of(own));
      return shown
        ? { step: own.step, evalSet: own.evalSet, n: own.n, measure: shown.measure, ...flat(shown.of(own)) }
        : [];
    });
    const encoding = {
      x: { ...number("step", "Step"), axis: { tickMinStep: 1 } },
      color: category("evalSet", rows, `Held-out ${wordingOf(analysis.gain).period.toLowerCase()}`),
    };
    return { name: `within-${name}`, title: `While ${name} trains`, rows, spec: { layer: banded(encoding) } };
  });
}
