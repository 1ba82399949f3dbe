// Which of a company's tickers are its common stock, where nothing but their spelling tells.
import { type Stated, tickerKey } from "../filing.js";
import type { Prices } from "../prices/market.js";

/** More than any company has. */
export const MOST_TICKERS = 200;
/** Preferred stock, warrants, units and rights: by the NYSE's suffixes, and by Nasdaq's fifth letters. */
const MARKED_OTHER = /-(?:P[A-Z]{0,2}|PR-[A-Z]|W[ST]?(?:-?[A-C])?|UN?|R[TI]?)$|^[A-Z]{4}[PONMWUR]$/;
const SHARE_CLASS = /^-?[ABCKLV]$/;

/** Databases write NULL for a missing value, and covers say NONE. Either is a ticker only where prices have it. */
export function withoutPlaceholder(stated: Stated, prices: Prices | undefined): Stated {
  const { ticker } = stated;
  return (ticker === "NULL" || ticker === "NONE") && !prices?.has(ticker) ? { ...stated, ticker: null } : stated;
}

export function looksCommon(ticker: string): boolean {
  return !MARKED_OTHER.test(tickerKey(ticker));
}

/** Leaves out those that are marked as something else, or that add to another's letters, unless that leaves none. */
export function commonFirst(tickers: string[]): string[] {
  const listed = tickers.slice(0, MOST_TICKERS);
  const keys = listed.map(tickerKey);
  const extendsAnother = (key: string): boolean =>
    keys.some((root) => key !== root && key.startsWith(root) && !SHARE_CLASS.test(key.slice(root.length)));
  const common = listed.filter((ticker) => looksCommon(ticker) && !extendsAnother(tickerKey(ticker)));
  return common.length > 0 ? common : listed.slice(0, 1);
}
