// The gain along a text, for one run or several.

import { maxBy } from "es-toolkit";
import type { StretchGain } from "../gain/measures/curves.js";
import { gainFormat, gainText } from "../gain/stats/format.js";
import type { Figure } from "./charts/figure.js";
import { gainAxis, ordered, positionAxis, withErrorBars, withLegend } from "./charts/parts.js";
import { flat } from "./csv.js";

export const BY_POSITION = "Gain by position in the text, in nats a token";

type Runs = { name: string; gain: { byPosition?: StretchGain[] } }[];

function stretchName({ from, to }: StretchGain): string {
  return `${from}-${to}`;
}

/** A line for each stretch, since there may be many. Empty unless the runs have them. */
export function byPositionRows(runs: Runs): string[][] {
  const stretches = maxBy(runs, ({ gain }) => gain.byPosition?.length ?? 0)?.gain.byPosition ?? [];
  const rows = stretches.map(stretchName).map((name) => [
    name,
    ...runs.map(({ gain }) => {
      const loss = gain.byPosition?.find((stretch) => stretchName(stretch) === name)?.loss;
      if (!loss) return "n/a";
      // Intervals would make a comparison's table too wide. The chart's CSV has them.
      return runs.length > 1 ? gainFormat(loss)(loss.gain) : gainText(loss);
    }),
  ]);
  return rows.length > 0 ? [["tokens", ...runs.map(({ name }) => name)], ...rows] : [];
}

export function byPositionFigure(runs: Runs): Figure {
  const rows = runs.flatMap(({ name: run, gain }) =>
    (gain.byPosition ?? []).map(({ loss, ...stretch }) => ({ run, ...stretch, ...flat(loss) })),
  );
  const x = positionAxis("to");
  const names = runs.map(({ name }) => name);
  const spec = { layer: withErrorBars({ x, color: withLegend(ordered("run", names)) }, gainAxis(true)) };
  return { name: "gain-by-position", title: "Gain by position: bars are 95% intervals", rows, spec };
}
