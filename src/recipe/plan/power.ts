// The smallest gain that a plan's rows could show.

import { sumBy, uniq } from "es-toolkit";
import { type FileKind, type FileSummary, fileName, scoringOf } from "../../core/manifest.js";
import type { ChainPlan } from "../../core/plan.js";
import { ofLabel } from "../../gain/labels.js";
import { smallestGain } from "../../gain/stats/power.js";
import { taskKindNamed } from "../../tasks/kinds.js";

export interface Detectable {
  rows: number;
  /** Null where the rows have one label only, and for loss, whose spread isn't known beforehand. */
  smallestGain: number | null;
  byLoss?: true;
}

export interface Power {
  /** For one cell, by period. */
  heldOut: Record<string, Detectable>;
  /** For the verdict, allowing for the variants. */
  verdict: Detectable;
}

/** Where classes weren't counted, the rows are treated as two classes of equal size. */
function classSizesOf(files: FileSummary[]): number[] {
  const labels = uniq(files.flatMap(({ classCounts = {} }) => Object.keys(classCounts)));
  const half = sumBy(files, (file) => file.filings) / 2;
  if (labels.length === 0) return [half, half];
  return labels.map((label) => sumBy(files, ({ classCounts = {} }) => ofLabel(classCounts, label)));
}

export function powerOf(plan: ChainPlan, variants: number): Power {
  const { stream, data, evalSets, phases } = plan;
  function detectable(periods: string[], kinds: FileKind[], tests: number): Detectable {
    const files = periods.map((period) => kinds.flatMap((kind) => data.files[fileName(period, kind)] ?? []));
    const rows = sumBy(files.flat(), (file) => file.filings);
    if (rows > 0 && periods.every((period) => scoringOf(data, period).scorer === "loss"))
      return { rows, smallestGain: null, byLoss: true };
    return { rows, smallestGain: smallestGain(files.map(classSizesOf), tests) };
  }
  const judged = phases.flatMap((phase) => taskKindNamed(stream).protocol.judged(phase, plan));
  return {
    heldOut: Object.fromEntries(evalSets.map((period) => [period, detectable([period], ["eval"], 1)])),
    verdict: detectable(judged, ["eval", "forward"], variants),
  };
}
