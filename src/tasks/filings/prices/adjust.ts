// Turns a security's raw closes into ones whose ratios are returns, by what its rows say of splits and dividends.
import { at } from "../../../support/lists.js";

/** Rows further apart than a long weekend may have had others between them, whose returns are then unknown. */
const ADJACENT_DAYS = 5;
/** CRSP's returns have six decimals. */
const ROUNDING = 2e-6;

/** What a row may say besides its close. */
export interface Adjustments {
  /** Since the security's last price, with dividends. */
  return: number;
  /** What one share has grown to, with its dividends put back in. */
  reinvested: number;
  /** New shares for each old one, on the day of a split. */
  split: number;
}

/** In the order of the days, with NaN where a row has none. */
export type AdjustmentLists = Partial<Record<keyof Adjustments, number[]>>;

/** A close that is NaN comes from its return alone. `breaks` are the days whose move from the last is unknown. */
export function adjusted(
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
    const given = (name: keyof Adjustments): number => lists[name]?.[index] ?? Number.NaN;
    const [last = 1, growth] = [levels.at(-1), 1 + given("return")];
    const gap = at(days, index) - (days[index - 1] ?? -Infinity);
    if (Number.isNaN(close)) {
      const isKnown = growth > 0 && gap <= ADJACENT_DAYS;
      if (!isKnown) breaks.push(at(days, index));
      levels.push(isKnown ? last * growth : last);
      continue;
    }
    if (given("reinvested") > 0) reinvested = given("reinvested");
    const [move, split] = [(close * reinvested * scale) / last, given("split")];
    if (growth > 0 && gap <= ADJACENT_DAYS && Math.abs(growth - move) > ROUNDING) scale *= growth / move;
    // Only where the close shows the split, since some files record it beside closes that are adjusted already.
    else if (index > 0 && split > 0 && Math.abs(Math.log(move * split)) < Math.abs(Math.log(move))) scale *= split;
    levels.push(close * reinvested * scale);
  }
  return { closes: levels, breaks };
}
