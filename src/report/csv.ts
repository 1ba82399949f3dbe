import { stringify } from "csv-stringify/sync";
import { mapKeys, memoize, upperFirst } from "es-toolkit";
import { type Cell, upShareOf } from "../core/up-fields.js";
import type { Metrics } from "../gain/measures/metrics.js";
import type { Comparison } from "../gain/stats/compare.js";
import type { Gain } from "./gain.js";

export type Datum = Record<string, string | number | boolean | null | undefined>;

/** Text that a spreadsheet would take for a formula gets a leading apostrophe. */
export function csvText(rows: Datum[]): string {
  // Memoised, since a long chain's cells repeat the same few shares, and toFixed is slow.
  const number = memoize((value: number) => String(Number.isInteger(value) ? value : Number(value.toFixed(6))));
  const keys = new Set<string>();
  for (const row of rows) for (const key in row) keys.add(key);
  const columns = [...keys];
  const records = rows.map((row) => columns.map((key) => row[key]));
  return stringify(records, { header: true, columns, escape_formulas: true, cast: { number, boolean: String } });
}

export function flat(comparison: Comparison | null): Datum {
  const { reward, controlReward, gain, interval, normalised } = comparison ?? {};
  return { reward, controlReward, gain, low: interval?.[0], high: interval?.[1], normalised };
}

const capitalised = memoize(upperFirst);

function prefixed(prefix: string, values: Datum): Datum {
  return mapKeys(values, (_, key) => prefix + capitalised(key));
}

function flatMetrics({ answerShares: _, ...metrics }: Metrics): Datum {
  return metrics;
}

function cellRow(phase: string, method: string, cell: Cell): Datum {
  const { evalSet, relation, control, n, loss } = cell;
  return Object.assign(
    { phase, method, evalSet, relation, control, n },
    flat(cell),
    prefixed("balanced", flat(cell.balanced)),
    prefixed("formatFree", flat(cell.formatFree)),
    prefixed("formatFreeBalanced", flat(cell.formatFree.balanced)),
    prefixed("from", { ...cell.sources }),
    flatMetrics(cell.metrics),
    prefixed("control", flatMetrics(cell.controlMetrics)),
    { labelUpShare: upShareOf(cell.labelShares), majorityReward: cell.majorityReward, collapsed: cell.collapsed },
    loss && {
      loss: loss.value,
      controlLoss: loss.controlValue,
      lossGain: loss.gain,
      lossLow: loss.interval[0],
      lossHigh: loss.interval[1],
    },
  );
}

export function gainCsv({ phases }: Gain): string {
  return csvText(
    phases.flatMap(({ name: phase, method, cells, unavailable }) => [
      ...cells.map((cell) => cellRow(phase, method, cell)),
      ...unavailable.map((evalSet) => ({ phase, method, evalSet, relation: "unavailable" })),
    ]),
  );
}
