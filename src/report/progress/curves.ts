// The losses so far, in a fixed number of points however many steps there are.

import { chunk, meanBy } from "es-toolkit";
import type { Step } from "../../core/learner.js";
import type { Figure } from "../charts/figure.js";
import { number } from "../charts/parts.js";
import { AXES } from "../charts/training.js";

const MAX_POINTS = 300;

export interface PhaseSteps {
  name: string;
  steps: Step[];
}

function curve(measure: keyof typeof AXES, subject: string, steps: Step[]): Figure {
  const width = Math.max(1, Math.ceil(steps.length / MAX_POINTS));
  const rows = chunk(steps, width).flatMap((stretch, index) => {
    const measured = stretch.filter((step) => step[measure] != null);
    const value = meanBy(measured, (step) => Number(step[measure]));
    return measured.length > 0 ? { step: index * width + stretch.length, [measure]: value } : [];
  });
  return {
    name: `${measure} ${subject}`,
    title: `Training ${measure} of ${subject}${width > 1 ? `: means of ${width} steps` : ""}`,
    rows,
    spec: {
      height: 150,
      mark: { type: "line", strokeWidth: 1.5, point: rows.length < 20 },
      encoding: { x: { ...number("step", "Step"), axis: { tickMinStep: 1 } }, y: number(measure, AXES[measure]) },
    },
  };
}

/** Of the latest phase that has steps, and of the whole chain once that is more. */
export function curvesOf(phases: PhaseSteps[]): Figure[] {
  const begun = phases.filter(({ steps }) => steps.length > 0);
  const chain = { name: "the chain", steps: begun.flatMap(({ steps }) => steps) };
  return [...begun.slice(-1), ...(begun.length > 1 ? [chain] : [])]
    .flatMap(({ name, steps }) => [curve("loss", name, steps), curve("reward", name, steps)])
    .filter(({ rows }) => rows.length > 0);
}
