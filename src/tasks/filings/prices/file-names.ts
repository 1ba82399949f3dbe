// What the name of a file of prices says of them.
import { basename } from "node:path";

const NOT_TICKERS =
  /^(historical(data|prices|quotes)?|history|data|prices?|quotes|daily|stocks?|closes?|adj|adjusted|export|table|yahoo|stooq|tiingo|polygon|eodhd|bloomberg|refinitiv|equity|aggs|bars|\d+)$/i;
/** CRSP is a ticker too, but not on a file with CRSP's identifiers. */
const DATABASES = /^(crsp|wrds|dsf|ciz|secd|comp|ccm)$/i;
const OTHER_MEASURES = /^(volumes?|returns?|dividends?|splits?|(market|mkt)caps?|shares|weights?|highs|lows|opens)$/i;

/** `TICKER=PATH` or `PATH`. */
export function splitTicker(written: string): { ticker: string | undefined; path: string } {
  const [, ticker, path = written] = written.match(/^(\^?\w[\w.-]{0,11})=(.+)$/) ?? [];
  return { ticker, path };
}

function wordsOf(path: string): string[] {
  const stem = basename(path).replace(
    /([._]us(_d)?| U[SNWQ] Equity)?(\.(csv|tsv|txt|jsonl?|ndjson|parquet))?(\.gz)?$/i,
    "",
  );
  return stem.split(/[\s_(),]+|-(?![a-c]\b)/i).filter(Boolean);
}

/** As in AAPL.csv, "AAPL (1).csv", aapl_us_d.csv, aapl.us.txt and HistoricalData_aapl.csv. */
export function tickerInName(path: string, hasIdentifiers: boolean): string | undefined {
  const words = wordsOf(path).filter((word) => !NOT_TICKERS.test(word) && !(hasIdentifiers && DATABASES.test(word)));
  return words.length === 1 ? words[0]?.match(/^\^?[a-z]{1,5}([.-][a-z]{1,2})?$/i)?.[0] : undefined;
}

/** A table with a column for each ticker says what it holds only in its name, as volume.csv does. */
export function otherMeasureInName(path: string): string | undefined {
  const words = wordsOf(path);
  return words.some((word) => /^(prices?|closes?)$/i.test(word))
    ? undefined
    : words.find((word) => OTHER_MEASURES.test(word));
}
