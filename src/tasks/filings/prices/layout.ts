// Which columns of a table of prices hold what: one ticker a file, one a row (long), or one a column (wide).
import type { DataSettings } from "../settings.js";
import { columnKey, findColumns } from "../tables/columns.js";
import type { FindHeader, Header } from "../tables/csv.js";
import { looksLikeDate } from "../tables/date-spellings.js";
import { readNumber } from "../tables/number-spellings.js";

type Mapping = DataSettings["priceColumns"];

const ADJUSTED = "adjclose adjustedclose closeadj adjclosingprice adjustedclosingprice adjustedprice adjusted";
const PLAIN = "close closelast closingprice closeprice pxlast lastprice last price prc";
const USUAL = {
  // The last is the empty name, which a data frame gives its index.
  date: "date tradedate tradingdate pricedate datadate datetime timestamp datum day time index indexlevel0 unnamed0 ",
  ticker: "ticker symbol tickersymbol tic code stock name",
  close: `${ADJUSTED} ${PLAIN}`,
};
/** "AAPL Adj Close", Close_AAPL, AAPL.Adjusted and ('Close', 'AAPL'). */
const FIELD = /(?<![a-z])(?:adj(?:usted)?[\s._]*close|adjusted|close)(?![a-z])/i;

export interface CloseColumn {
  column: string;
  /** Where the column's name gives it. */
  ticker?: string;
  adjusted: boolean;
}

export interface PriceLayout {
  date: string;
  ticker: string | undefined;
  closes: CloseColumn[];
}

function wideColumns(names: string[]): CloseColumn[] {
  const fielded = names.flatMap((column) => {
    const ticker = column.replace(FIELD, "").replace(/^[^\w^]+|^_+|[\W_]+$/g, "");
    return FIELD.test(column) && ticker
      ? { column, ticker, adjusted: /adj/i.test(column.match(FIELD)?.[0] ?? "") }
      : [];
  });
  const hasAdjusted = (ticker: string): boolean => fielded.some((other) => other.adjusted && other.ticker === ticker);
  if (fielded.length > 0) return fielded.filter(({ adjusted, ticker }) => adjusted || !hasAdjusted(ticker));
  // LOW and OPEN are tickers too, but not beside High or Volume.
  if (names.some((name) => /^(high|volume)$/i.test(name) && name !== "HIGH")) return [];
  return names.map((column) => ({ column, ticker: column, adjusted: false }));
}

export function layoutOf(names: string[], mapping: Mapping): PriceLayout | undefined {
  const found = findColumns(
    names.filter((name, column) => name || column === 0),
    USUAL,
    mapping,
  );
  const { date, ticker, close } = found;
  const isUnmet = (field: keyof Mapping): boolean =>
    columnKey(mapping[field] ?? found[field] ?? "") !== columnKey(found[field] ?? "");
  if (date === undefined || isUnmet("date") || isUnmet("close") || isUnmet("ticker")) return undefined;
  if (close) return { date, ticker, closes: [{ column: close, adjusted: /adj/i.test(close) }] };
  const closes = ticker ? [] : wideColumns(names.filter((name) => name !== date && !/^(Unnamed: \d+)?$/.test(name)));
  return closes.length > 0 ? { date, ticker, closes } : undefined;
}

const isData = (cells: string[] | undefined): boolean => cells?.some(looksLikeDate) ?? false;

/** yfinance writes the fields on one row and the tickers on another, in either order, and then "Date" alone. */
function stackedHeader([upper = [], lower = [], third = []]: string[][]): Header | undefined {
  const [corner = "", ...names] = lower;
  const isLevel = /^(|ticker|tickers|symbols?|price|attributes)$/i.test(corner) && upper.length === lower.length;
  const allNamed = [...names, ...upper.slice(1)].every((name) => name && readNumber(name, "point") === undefined);
  if (!isLevel || !allNamed || isData(lower) || ![...upper, ...lower].some((name) => FIELD.test(name)))
    return undefined;
  return {
    names: ["date", ...names.map((name, column) => `${upper[column + 1]} ${name}`)],
    height: third.length > 0 && third.slice(1).every((cell) => !cell) && !isData(third) ? 3 : 2,
  };
}

export const WANTED = "a date and a close, or a date and a column for each ticker. Name yours in data.priceColumns";

export function priceHeader(mapping: Mapping): FindHeader {
  return {
    wanted: WANTED,
    at(rows) {
      const header = stackedHeader(rows) ?? { names: rows[0] ?? [], height: 1 };
      const layout = isData(header.names) ? undefined : layoutOf(header.names, mapping);
      // Any words can name tickers, so a wide table is known by the date under its first.
      const isWide = layout?.closes.some(({ ticker, column }) => ticker === column);
      return layout && (!isWide || looksLikeDate(rows[header.height]?.[header.names.indexOf(layout.date)]))
        ? header
        : undefined;
    },
  };
}
