// What fast weights are worth: a checkpoint with them on, against itself with them off.

import { max, sum } from "d3-array";
import type { LossByPosition } from "../evaluate/position-loss.js";
import { gainWithUnit } from "../gain/stats/format.js";
import { confidenceInterval, sideOf } from "../gain/stats/interval.js";
import { briefly, counted } from "../support/words.js";
import type { Figure } from "./charts/figure.js";
import { gainAxis, positionAxis, withErrorBars } from "./charts/parts.js";
import type { Gain } from "./gain.js";
import { type Point, point } from "./summary/summary.js";

const MOST_NAMED = 3;

/** By the side of zero on which the interval lies. */
const EFFECTS = [
  { side: 1, opening: "They helped" },
  { side: -1, opening: "They did harm to" },
  { side: 0, opening: "They made no difference beyond noise to" },
];

export function fastWeightsPoint({ fastWeights = [] }: Pick<Gain, "fastWeights">): Point[] {
  const effects = EFFECTS.flatMap(({ side, opening }) => {
    const phases = fastWeights
      .filter(({ interval }) => sideOf(interval) === side)
      .map((result) => `${result.phase} at ${gainWithUnit(result)}`);
    return phases.length > 0 ? `${opening} ${briefly(phases, MOST_NAMED)}.` : [];
  });
  return point(
    "Fast weights",
    ...effects,
    effects.length > 0 && "That is each checkpoint's gain on held-out rows over itself with them off.",
  );
}

/** Leaves out the first chunk, which fast weights can't affect, and stretches of one text, which have no interval. */
function stretchGains({ positions, chunk }: LossByPosition) {
  const measured = positions.filter(({ end, standardError }) => end > chunk && standardError !== null);
  return measured.map((stretch) => {
    const gain = stretch.lossFastWeightsOff - stretch.loss;
    const estimate = { centre: gain, variance: Number(stretch.standardError) ** 2, df: stretch.documents - 1 };
    const [low, high] = confidenceInterval(estimate, measured.length, Infinity);
    return { ...stretch, gain, low, high };
  });
}

export function fastWeightsFigure(phase: string, losses: LossByPosition): Figure {
  const rows = stretchGains(losses);
  const texts = counted(max(rows, ({ documents }) => documents) ?? 0, "held-out text");
  const tokens = counted(
    sum(rows, (stretch) => stretch.tokens),
    "token",
  );
  const x = positionAxis("end");
  return {
    name: `loss-by-position-${phase}`,
    title: `Loss saved by fast weights: on ${tokens} of ${texts}, after ${phase}`,
    rows,
    spec: { height: 150, layer: withErrorBars({ x }, gainAxis(true)) },
  };
}
