// What the stock did after a filing.
import { at } from "../support/lists.js";
import { addDays, daysBetween, weekdayOnOrAfter } from "./dates.js";
import { type Filing, type Label, labelOf } from "./filing.js";
import type { Close, Prices } from "./prices.js";

const HORIZON_DAYS = 30;
/** The longest that US markets have been shut since 1933 is six days, in September 2001. */
const LONGEST_GAP_DAYS = 6;

export interface Outcome {
  label: Label;
  return: number | null;
  /** The day on which the window closed, and so the label became known. */
  labelDate: string;
  labelledBy: "prices" | "filing";
}

function closeOnOrAfter(series: Close[], date: string): Close | undefined {
  let [low, high] = [0, series.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (at(series, middle).date < date) low = middle + 1;
    else high = middle;
  }
  const found = series[low];
  return found && daysBetween(date, found.date) <= LONGEST_GAP_DAYS ? found : undefined;
}

function fromPrices(filing: Filing, prices: Prices): Outcome | string {
  if (!filing.ticker) return "no ticker";
  const series = prices.get(filing.ticker.toUpperCase());
  if (!series) return "no prices for its ticker";
  const start = closeOnOrAfter(series, filing.filingDate);
  if (!start) return "no price near the start of its window";
  const end = closeOnOrAfter(series, addDays(filing.filingDate, HORIZON_DAYS));
  if (!end) return "no price near the end of its window";
  const change = end.close / start.close - 1;
  return { label: labelOf(change), return: change, labelDate: end.date, labelledBy: "prices" };
}

/** From prices where they cover the filing, else from the filing itself. A string says why there is none. */
export function outcomeOf(filing: Filing, prices: Prices | undefined): Outcome | string {
  const priced = prices ? fromPrices(filing, prices) : "no label, return or prices";
  const label = filing.label ?? (filing.return === null ? null : labelOf(filing.return));
  if (typeof priced !== "string" || !label) return priced;
  const labelDate = weekdayOnOrAfter(addDays(filing.filingDate, HORIZON_DAYS));
  return { label, return: filing.return, labelDate, labelledBy: "filing" };
}
