// Adjusts a security's raw closes for splits and dividends, so that their ratios are returns.
import { at } from "../../../support/lists.js";

/** Rows further apart than a long weekend may have had others between them, whose returns are then unknown. */
const ADJACENT_DAYS = 5;
/** CRSP's returns have six decimals. */
const ROUNDING = 2e-6;

/** What a row may say besides its close. */
export interface Adjustments {
  /** The total return since the security's previous price. */
  return: number;
  /** Compustat's total return factor: what one share has grown to, with its dividends reinvested. */
  reinvested: number;
  /** New shares for each old one, on the day of a split. */
  split: number;
}

/** In the order of the days, with NaN where a row has none. */
export type AdjustmentLists = Partial<Record<keyof Adjustments, number[]>>;

/** A close that is NaN comes from its return alone. `breaks` are the days whose move from the last is unknown. */
export function adjustCloses(
  days: number[],
  closes: number[],
  lists: AdjustmentLists,
): { closes: number[]; breaks: number[] } {
  const levels: number[] = [];
  const breaks: number[] = [];
  let scale = 1;
  // Compustat leaves the factor empty on some days, on which it hasn't changed.
  let reinvested = lists.reinvested?.find((factor) => factor > 0) ?? 1;
  for (const [index, close] of closes.entries()) {
    const adjustment = (name: keyof Adjustments): number => lists[name]?.[index] ?? Number.NaN;
    const last = levels.at(-1) ?? 1;
    const growth = 1 + adjustment("return");
    const gap = at(days, index) - (days[index - 1] ?? -Infinity);
    if (Number.isNaN(close)) {
      const isKnown = growth > 0 && gap <= ADJACENT_DAYS;
      if (!isKnown) breaks.push(at(days, index));
      levels.push(isKnown ? last * growth : last);
      continue;
    }
    if (adjustment("reinvested") > 0) reinvested = adjustment("reinvested");
    const move = (close * reinvested * scale) / last;
    const split = adjustment("split");
    if (growth > 0 && gap <= ADJACENT_DAYS && Math.abs(growth - move) > ROUNDING) scale *= growth / move;
    // A split applies only if the close shows it, since some files record splits beside adjusted closes.
    else if (index > 0 && split > 0 && Math.abs(Math.log(move * split)) < Math.abs(Math.log(move))) scale *= split;
    levels.push(close * reinvested * scale);
  }
  return { closes: levels, breaks };
}
