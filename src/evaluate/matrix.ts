// Which periods' held-out rows each phase answers.

import type { ChainPlan, PlannedPhase } from "../core/plan.js";
import type { EvaluateSettings } from "./settings.js";

/** Up to this many periods, the whole matrix is cheap and fits on a page. */
export const FULL_MATRIX_PERIODS = 12;

/**
 * The band holds the cells that forward transfer and plasticity need, and the last phase those for backward transfer.
 * Adding a period never sends an earlier phase back to more than one new cell.
 */
export function heldOutPeriods(
  phase: PlannedPhase,
  { evalSets, timeline, phases }: Pick<ChainPlan, "evalSets" | "timeline" | "phases">,
  { matrix, periods }: Pick<EvaluateSettings, "matrix" | "periods">,
): string[] {
  if (matrix === "full" || periods || phase.name === phases.at(-1)?.name) return evalSets;
  const columns = new Map(timeline.map((period, column) => [period, column]));
  const row = columns.get(phase.period) ?? 0;
  return evalSets.filter((period) => {
    const column = columns.get(period);
    const isProbe = column === undefined;
    return isProbe || Math.abs(column - row) <= 1 || Math.max(column, row) < FULL_MATRIX_PERIODS;
  });
}
