// What the stock did after a filing.

import type { Trade } from "../../gain/filing-columns.js";
import { at } from "../../support/lists.js";
import { addDays, weekdayOnOrAfter } from "./dates.js";
import { type DatedFiling, directionOf, EARLY_WINDOW } from "./filing.js";
import type { PriceMatch, Prices } from "./prices/security-master.js";
import type { Series } from "./prices/series.js";
import type { DataSettings } from "./settings.js";

export const UNLABELLED = "no label, return or prices";
export const SPLIT = "an apparent split in its window's closes";
export const UNTRADABLE = "its own return opens before it was filed";
const NO_BENCHMARK = "no benchmark price on its window's days";
const GAP = "a gap in its window's prices";

/** When New York's exchanges close. */
const MARKET_CLOSE = "16:00:00";

/** An excess return over a benchmark can be below -100%. */
const PLAUSIBLE_RETURN = { least: -2, most: 5 };

export interface PriceOutcome {
  /** Empty where nothing is asked. */
  label: string;
  /** The value of a numeric target, which quantiles then cut into classes. */
  value?: number | undefined;
  return: number | null;
  /** The day of the close that opens the window, where prices give it. */
  startDate: string | null;
  /** The day on which the window closed, and so the label became known. */
  labelDate: string;
  labelledBy: "prices" | "filing";
  /** Null unless the label is a position. */
  trade: Trade | null;
  /** Each completes "In 3 filings, …". */
  doubts?: string[];
}

type Labelled = Omit<PriceOutcome, "trade">;
type Window = Pick<DataSettings, "horizon" | "entry" | "benchmark" | "pricesAdjusted">;

const seriesOf = (match: PriceMatch | string): Series | undefined =>
  typeof match === "string" ? undefined : match.series;

/** The trade is entered at the next close where prices allow, whatever window the label has. */
function tradeOf(filing: DatedFiling, outcome: Labelled, prices: Prices | undefined, window: Window): Trade | null {
  const next = prices && pricedWindow(filing, prices, { ...window, entry: "next-day" });
  if (typeof next === "object" && next.return !== null) return { return: next.return, entry: "next-close" };
  const isEarly = outcome.labelledBy === "filing" && filing.notes?.includes(EARLY_WINDOW);
  return outcome.return === null ? null : { return: outcome.return, entry: isEarly ? "before-filing" : "as-labelled" };
}

/** The first day whose close may open the window. */
function entryDay({ filingDate, acceptedAt }: DatedFiling, entry: Window["entry"]): string {
  if (entry === "filing-day") return filingDate;
  if (entry === "next-day" || !acceptedAt) return addDays(filingDate, 1);
  const [day = "", time = ""] = acceptedAt.split(" ");
  const first = addDays(day, Number(time >= MARKET_CLOSE));
  return first > filingDate ? first : filingDate;
}

export function pricedWindow(
  filing: DatedFiling,
  prices: Prices,
  { horizon, entry, benchmark, pricesAdjusted }: Window,
): Labelled | string {
  const { ticker, cik, filingDate } = filing;
  const match = prices.find(ticker, filingDate, cik);
  if (typeof match === "string") return match;
  const { series, doubts } = match;
  const start = series.onOrAfter(entryDay(filing, entry));
  if (!start) return "no price near the start of its window";
  const lastDay = addDays(filingDate, horizon);
  // A horizon of a day or two may be over before the first trade can be made.
  const end = series.onOrAfter(entry === "tradable" && lastDay <= start.date ? addDays(start.date, 1) : lastDay);
  if (!end) return "no price near the end of its window";
  if (end.date <= start.date) return "no trading day within its window";
  let change = end.close / start.close - 1;
  if (!series.isUnbroken(start.date, end.date) || !Number.isFinite(change)) return GAP;
  const seemsSplit = series.seemsSplit(start.date, end.date);
  if (seemsSplit && !pricesAdjusted) return SPLIT;
  if (benchmark) {
    const market = seriesOf(prices.find(benchmark, start.date));
    const opening = market?.onOrAfter(start.date);
    const closing = market?.onOrAfter(end.date);
    if (opening?.date !== start.date || closing?.date !== end.date || !market?.isUnbroken(start.date, end.date))
      return NO_BENCHMARK;
    if (!pricesAdjusted && market.seemsSplit(start.date, end.date)) return SPLIT;
    change -= closing.close / opening.close - 1;
  }
  return {
    label: directionOf(change),
    return: change,
    startDate: start.date,
    labelDate: end.date,
    labelledBy: "prices",
    doubts: seemsSplit
      ? [...doubts, "a close jumps like a split, and data.pricesAdjusted says that it is none"]
      : doubts,
  };
}

/** A label stated in the data counts as known on the first weekday after the horizon, or on its `labelDate` if later. */
export function statedLabelDate({ filingDate, labelDate }: DatedFiling, horizon: number): string {
  const earliest = weekdayOnOrAfter(addDays(filingDate, horizon));
  return labelDate && labelDate > earliest ? labelDate : earliest;
}

export function withoutPrices(labelDate: string): PriceOutcome {
  return { label: "", return: null, startDate: null, labelDate, labelledBy: "filing", trade: null };
}

/** A stated label can't stand in for an excess return, or for a window with an explicit later entry. */
export function needsPrices({ benchmark, entry }: Window): boolean {
  return Boolean(benchmark) || entry === "next-day" || entry === "after-acceptance";
}

/** From prices where they cover the filing, else from the filing itself. */
function labelled(filing: DatedFiling, prices: Prices | undefined, window: Window): Labelled | string {
  const priced = prices ? pricedWindow(filing, prices, window) : UNLABELLED;
  const label = filing.label ?? (filing.return === undefined ? undefined : directionOf(filing.return));
  if (typeof priced !== "string" || !label || needsPrices(window)) return priced;
  if (window.entry === "tradable" && filing.notes?.includes(EARLY_WINDOW)) return UNTRADABLE;
  const labelDate = statedLabelDate(filing, window.horizon);
  return { label, return: filing.return ?? null, startDate: null, labelDate, labelledBy: "filing" };
}

function doubtsAbout({ label, return: change, labelledBy, doubts = [] }: Labelled, hasPrices: boolean): string[] {
  const isPlausible = change === null || (change >= PLAUSIBLE_RETURN.least && change <= PLAUSIBLE_RETURN.most);
  return [
    ...doubts,
    ...(isPlausible ? [] : ["the return is implausible. Returns are fractions: 0.05 is 5%"]),
    ...(change && label !== directionOf(change) ? ["the label and the return disagree. The label is used"] : []),
    ...(hasPrices && labelledBy === "filing" ? ["the prices don't cover the window, so its own label is used"] : []),
  ];
}

/** The return over the filing's window, and its direction. A string is the reason why there is none. */
export function returnAfter(filing: DatedFiling, prices: Prices | undefined, window: Window): PriceOutcome | string {
  const outcome = labelled(filing, prices, window);
  if (typeof outcome === "string") return outcome;
  return { ...outcome, trade: tradeOf(filing, outcome, prices, window), doubts: doubtsAbout(outcome, Boolean(prices)) };
}

/** Close-to-close log returns over a window, in excess of the benchmark's if there is one. */
export function dailyLogReturns(
  { ticker, cik, filingDate }: DatedFiling,
  { startDate, labelDate }: Labelled,
  prices: Prices,
  { benchmark }: Window,
): number[] | string {
  const closes = seriesOf(prices.find(ticker, filingDate, cik))?.between(String(startDate), labelDate);
  if (!closes) return GAP;
  const index = benchmark ? seriesOf(prices.find(benchmark, String(startDate))) : undefined;
  const levels: number[] = [];
  for (const { date, close } of closes) {
    const market = benchmark ? index?.onOrAfter(date) : { date, close: 1 };
    if (market?.date !== date) return NO_BENCHMARK;
    levels.push(Math.log(close / market.close));
  }
  return levels.slice(1).map((level, day) => level - at(levels, day));
}
