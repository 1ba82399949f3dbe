// What the stock did after a filing.
import type { Trade } from "../../gain/filing-columns.js";
import { addDays, weekdayOnOrAfter } from "./dates.js";
import { EARLY_WINDOW, type Label, labelOf, type Stated, tickerKey } from "./filing.js";
import type { Prices } from "./prices/series.js";
import type { DataSettings } from "./settings.js";

export const UNLABELLED = "no label, return or prices";

export interface Outcome {
  label: Label;
  return: number | null;
  /** The day of the close that opens the window, where prices give it. */
  startDate: string | null;
  /** The day on which the window closed, and so the label became known. */
  labelDate: string;
  labelledBy: "prices" | "filing";
  trade: Trade | null;
}

type Labelled = Omit<Outcome, "trade">;
type Dated = Stated & { filingDate: string };
type Window = Pick<DataSettings, "horizon" | "entry" | "benchmark">;

/** Entered at the next close where prices allow, whatever window the label has. */
function tradeOf(filing: Dated, outcome: Labelled, prices: Prices | undefined, window: Window): Trade | null {
  const next = prices && fromPrices(filing, prices, { ...window, entry: "next-day" });
  if (typeof next === "object" && next.return !== null) return { return: next.return, entry: "next-close" };
  const isEarly = outcome.labelledBy === "filing" && filing.notes?.includes(EARLY_WINDOW);
  return outcome.return === null ? null : { return: outcome.return, entry: isEarly ? "before-filing" : "as-labelled" };
}

function fromPrices(
  { ticker, filingDate }: Dated,
  prices: Prices,
  { horizon, entry, benchmark }: Window,
): Labelled | string {
  if (!ticker) return "no ticker";
  const series = prices.get(tickerKey(ticker));
  if (!series) return "no prices for its ticker";
  const start = series.onOrAfter(addDays(filingDate, entry === "next-day" ? 1 : 0));
  if (!start) return "no price near the start of its window";
  const end = series.onOrAfter(addDays(filingDate, horizon));
  if (!end) return "no price near the end of its window";
  if (end.date <= start.date) return "no trading day within its window";
  let change = end.close / start.close - 1;
  if (benchmark) {
    const [opening, closing] = [start, end].map(({ date }) => prices.get(tickerKey(benchmark))?.onOrAfter(date));
    if (opening?.date !== start.date || closing?.date !== end.date) return "no benchmark price on its window's days";
    change -= closing.close / opening.close - 1;
  }
  return { label: labelOf(change), return: change, startDate: start.date, labelDate: end.date, labelledBy: "prices" };
}

/** From prices where they cover the filing, else from the filing itself. */
function labelled(filing: Dated, prices: Prices | undefined, window: Window): Labelled | string {
  const priced = prices ? fromPrices(filing, prices, window) : UNLABELLED;
  const label = filing.label ?? (filing.return === undefined ? undefined : labelOf(filing.return));
  // A filing's own label answers another question than one with a benchmark or a later entry.
  if (typeof priced !== "string" || !label || window.benchmark || window.entry === "next-day") return priced;
  const earliest = weekdayOnOrAfter(addDays(filing.filingDate, window.horizon));
  const labelDate = filing.labelDate && filing.labelDate > earliest ? filing.labelDate : earliest;
  return { label, return: filing.return ?? null, startDate: null, labelDate, labelledBy: "filing" };
}

/** A string says why there is none. */
export function outcomeOf(filing: Dated, prices: Prices | undefined, window: Window): Outcome | string {
  const found = labelled(filing, prices, window);
  return typeof found === "string" ? found : { ...found, trade: tradeOf(filing, found, prices, window) };
}
