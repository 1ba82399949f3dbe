// The smallest gain that a plan's rows could show.
import { stateBefore } from "../gain/chain.js";
import { smallestGain } from "../gain/power.js";
import { sum } from "../support/lists.js";
import { type FileKind, fileName } from "../tasks/manifest.js";
import type { Plan } from "./plan.js";

export interface Detectable {
  rows: number;
  /** Null where the rows have one label only. */
  smallestGain: number | null;
}

export interface Power {
  /** For one cell, by period. */
  heldOut: Record<string, Detectable>;
  /** For the verdict, allowing for the variants. */
  walkForward: Detectable;
}

export function powerOf({ data, evalSets, phases, timeline }: Plan, variants: number): Power {
  function detectable(periods: string[], kinds: FileKind[], tests: number): Detectable {
    const counts = periods.map((period) => {
      const files = kinds.flatMap((kind) => data.files[fileName(period, kind)] ?? []);
      const rows = sum(files.map((file) => file.rows));
      return { rows, upShare: sum(files.map((file) => file.rows * file.upShare)) / rows };
    });
    return { rows: sum(counts.map(({ rows }) => rows)), smallestGain: smallestGain(counts, tests) };
  }
  const unseen = evalSets.filter((period) => stateBefore(period, phases, timeline));
  return {
    heldOut: Object.fromEntries(evalSets.map((period) => [period, detectable([period], ["eval"], 1)])),
    walkForward: detectable(unseen, ["eval", "forward"], variants),
  };
}
