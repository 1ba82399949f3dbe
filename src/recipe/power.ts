// The smallest gain that a plan's rows could show.

import { sum } from "es-toolkit";
import { type FileKind, fileName } from "../core/manifest.js";
import type { Plan } from "../core/plan.js";
import { stateBefore } from "../gain/chain.js";
import { smallestGain } from "../gain/power.js";

export interface Detectable {
  rows: number;
  /** Null where the rows have one label only. */
  smallestGain: number | null;
}

export interface Power {
  /** For one cell, by period. */
  heldOut: Record<string, Detectable>;
  /** For the verdict, allowing for the variants. */
  verdict: Detectable;
}

export function powerOf({ stream, data, evalSets, phases, timeline }: Plan, variants: number): Power {
  function detectable(periods: string[], kinds: FileKind[], tests: number): Detectable {
    const counts = periods.map((period) => {
      const files = kinds.flatMap((kind) => data.files[fileName(period, kind)] ?? []);
      const rows = sum(files.map((file) => file.filings));
      return { rows, upShare: sum(files.map((file) => file.filings * (file.upShare ?? 0.5))) / rows };
    });
    return { rows: sum(counts.map(({ rows }) => rows)), smallestGain: smallestGain(counts, tests) };
  }
  const judged =
    stream === "filings"
      ? evalSets.filter((period) => stateBefore(period, phases, timeline))
      : timeline.slice(0, 1 + timeline.indexOf(phases.at(-1)?.period ?? ""));
  return {
    heldOut: Object.fromEntries(evalSets.map((period) => [period, detectable([period], ["eval"], 1)])),
    verdict: detectable(judged, ["eval", "forward"], variants),
  };
}
