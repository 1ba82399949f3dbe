// Finds the header of a file of prices, which may take several rows.

import type { FindHeader, Header } from "../tables/csv.js";
import { looksLikeDate } from "../tables/parse-date.js";
import { parseNumber } from "../tables/parse-number.js";
import { columnKey } from "../tables/table.js";
import { CLOSE_FIELD, type ColumnMapping, detectLayout, isWide } from "./layout.js";

export const REQUIRED_COLUMNS =
  "a date and a close, or a date and a column for each ticker. Name yours in data.priceColumns";

const isData = (cells: string[] | undefined): boolean => cells?.some(looksLikeDate) ?? false;
const isDate = (name = ""): boolean => /^dates?$/i.test(name);

/** yfinance writes the fields on one row and the tickers on another, in either order, and then "Date" alone. */
function stackedHeader([upper = [], lower = [], third = []]: string[][]): Header | undefined {
  const [corner = "", ...names] = lower;
  const isLevel = /^(|ticker|tickers|symbols?|price|attributes)$/i.test(corner) && upper.length === lower.length;
  const allNamed = [...names, ...upper.slice(1)].every((name) => name && parseNumber(name, "point") === undefined);
  if (!isLevel || !allNamed || isData(lower) || ![...upper, ...lower].some((name) => CLOSE_FIELD.test(name)))
    return undefined;
  return {
    names: ["date", ...names.map((name, column) => `${upper[column + 1]} ${name}`)],
    height: third.length > 0 && third.slice(1).every((cell) => !cell) && !isData(third) ? 3 : 2,
  };
}

/** Bloomberg and Refinitiv name each security once, some rows above its fields. */
function securitiesAbove(rows: string[][]): Header | undefined {
  const [[corner = "", ...securities] = []] = rows;
  // Such as "AAPL US Equity", "SPX Index" or "BRKb.N".
  const isSecurity = (name: string): boolean =>
    /^[\w./-]{1,12}(?: \w\w)? (?:Equity|Index)$|^[A-Z]{1,5}[a-c]?\.[A-Z]{1,2}$/i.test(name);
  const named = securities.filter(Boolean);
  if (!/^(|security|instrument|ticker)$/.test(columnKey(corner)) || !named[0] || !named.every(isSecurity))
    return undefined;
  const below = rows.findIndex(([first], row) => row > 0 && isDate(first));
  const fields = rows[below]?.slice(1) ?? [];
  // A sheet in which each security has a separate date column isn't a wide table.
  if (!fields.some((field) => CLOSE_FIELD.test(field)) || fields.some(isDate)) return undefined;
  let security = "";
  const names = fields.map((field, column) => {
    security = securities[column] || security;
    return field && `${security} ${field}`;
  });
  return { names: ["date", ...names], height: below + 1 };
}

export function priceHeader(mapping: ColumnMapping): FindHeader {
  return {
    wanted: REQUIRED_COLUMNS,
    at(rows) {
      const isMapped = mapping.close ?? mapping.date;
      const stacked = (isMapped ? undefined : securitiesAbove(rows)) ?? stackedHeader(rows);
      const header = stacked ?? { names: rows[0] ?? [], height: 1 };
      const layout = isData(header.names) ? undefined : detectLayout(header.names, mapping);
      if (!layout) return undefined;
      // Any word can be a ticker, so a wide table is recognised by the date under its header.
      const hasDate = () => looksLikeDate(rows[header.height]?.[header.names.indexOf(layout.date)]);
      return !isWide(layout) || hasDate() ? header : undefined;
    },
  };
}
