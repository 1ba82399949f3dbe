// Which columns of a table of prices hold what: one ticker a file, one a row (long), or one a column (wide).
import type { DataSettings } from "../settings.js";
import { columnKey, findColumns } from "../tables/table.js";
import { EXTRA_COLUMNS, isAdjusted, namesAField, PRICE_COLUMNS, tickersAmong, withoutNumber } from "./vendor-names.js";

export type ColumnMapping = DataSettings["priceColumns"];

/** "AAPL Adj Close", Close_AAPL, AAPL.Adjusted, ('Close', 'AAPL') and "AAPL US Equity PX_LAST". */
export const CLOSE_FIELD =
  /(?<![a-z])(?:adj(?:usted)?[\s._]{0,3}close|(?:tr\.)?price ?close|close ?price|adjusted|close|px_last|last price|trdprc_1|tot_return_index_gross_dvds)(?![a-z])/i;
/** As Polygon, Alpaca and Finnhub name the fields of a bar. Most are tickers too. */
const BAR_FIELDS = ["o", "h", "l", "c", "v", "vw", "n", "t"];
/** No table of one ticker's bars has more columns. A wide table that has the tickers O, H, L and C has hundreds. */
const MOST_BAR_COLUMNS = 16;
const NAME_CHARS = 100;
const CRSP_CLOSE = /^(?:prc|dlyprc|dlyclose|priceorbidaskaverage)$/;

export interface CloseColumn {
  column: string;
  /** Set if the column's name gives the ticker. */
  ticker?: string;
  adjusted: boolean;
}

export interface PriceLayout {
  date: string;
  ticker: string | undefined;
  /** Empty where CRSP's returns stand alone. */
  closes: CloseColumn[];
  extras: Partial<Record<keyof typeof EXTRA_COLUMNS, string>>;
  /** A minus sign then marks the average of bid and ask, and zero or a letter a day without a price. */
  isCrsp: boolean;
  /** Whether the closes are known to be unadjusted, with no column of adjustment factors. */
  lacksFactor?: boolean;
  /** Why the layout is ambiguous without a setting. */
  doubt?: string;
}

/** Whether the columns are named by ticker alone. */
export function isWide({ closes }: PriceLayout): boolean {
  return closes.some(({ ticker, column }) => ticker === column);
}

function wideColumns(names: string[]): CloseColumn[] {
  const fielded = names.flatMap((column) => {
    const [field] = column.match(CLOSE_FIELD) ?? [];
    const ticker = column.replace(CLOSE_FIELD, "").replace(/^[^\w^]+|^_+|[\W_]+$/g, "");
    return field && ticker && !namesAField(ticker) ? { column, ticker, adjusted: isAdjusted(field) } : [];
  });
  const adjusted = new Set(fielded.flatMap((close) => (close.adjusted ? close.ticker : [])));
  if (fielded.length > 0) return fielded.filter((close) => close.adjusted || !adjusted.has(close.ticker));
  return tickersAmong(names).map((column) => ({ column, ticker: column, adjusted: false }));
}

/** Whether one-letter names are the fields of a bar, tickers, or could be either. */
function lettersAre(names: string[], hasTicker: boolean): "fields" | "tickers" | "either" {
  const letters = names.filter((name) => BAR_FIELDS.includes(name.toLowerCase()));
  const has = (...wanted: string[]): boolean =>
    wanted.every((key) => letters.some((name) => name.toLowerCase() === key));
  const isLower = letters.some((name) => name === name.toLowerCase());
  if (letters.length === 0 || names.length > MOST_BAR_COLUMNS) return "tickers";
  if (hasTicker || has("vw") || (isLower && (has("o", "h", "l") || (has("t") && letters.length === names.length))))
    return "fields";
  const areAll = letters.length === names.length;
  return has("c") && (has("o", "h", "l") || (isLower && areAll)) ? "either" : "tickers";
}

type Extras = Pick<PriceLayout, "extras" | "isCrsp" | "lacksFactor">;

function findExtras(names: string[], close: string | undefined): Extras {
  const { divisor, reinvested, return: ret, split, ...identifiers } = findColumns(names, EXTRA_COLUMNS, {});
  const isVendors = (name: string): boolean => CRSP_CLOSE.test(columnKey(name)) || columnKey(name) === "prccd";
  // A close that a user has derived beside the vendor's raw one is adjusted already.
  const isRaw = !close || (!isAdjusted(close) && (isVendors(close) || !names.some(isVendors)));
  const isCrsp =
    isRaw && (CRSP_CLOSE.test(columnKey(close ?? "")) || Boolean(identifiers.permno) || /^dly/i.test(ret ?? ""));
  const adjustments = isRaw ? { divisor, reinvested, split, return: isCrsp ? ret : undefined } : {};
  const extras = Object.fromEntries(Object.entries({ ...identifiers, ...adjustments }).filter(([, name]) => name));
  return { extras, isCrsp, lacksFactor: isVendors(close ?? "") && !divisor && !adjustments.return };
}

export function detectLayout(header: string[], mapping: ColumnMapping): PriceLayout | undefined {
  const names = header.filter((name, column) => (name || column === 0) && name.length <= NAME_CHARS);
  const byBareName = new Map(names.map((name) => [mapping.close === name ? name : withoutNumber(name), name]));
  const usual = findColumns([...byBareName.keys()], PRICE_COLUMNS, mapping);
  const columns = { ...usual, ...(usual.close && { close: byBareName.get(usual.close) }) };
  const others = names.filter(
    (name) => name !== columns.date && name !== columns.ticker && !/^(Unnamed: \d+)?$/.test(name),
  );
  // Polygon's "adjusted" is true or false.
  const letters =
    columns.close && columns.close !== "adjusted" ? "tickers" : lettersAre(others, Boolean(columns.ticker));
  if (letters === "fields") {
    const lettered = (letter: string): string | undefined => names.find((name) => name === letter);
    // A data frame's index may stand before the time.
    if (!mapping.date && lettered("t") && /^(|index|unnamed0)$/.test(columnKey(columns.date ?? ""))) columns.date = "t";
    columns.close = (!mapping.close && (lettered("c") ?? lettered("C"))) || columns.close;
    const ticker = columns.ticker ?? (lettered("t") && lettered("T"));
    if (ticker) columns.ticker = ticker;
  }
  const { date, ticker, close } = columns;
  const isUnmet = (field: keyof ColumnMapping): boolean =>
    columnKey(mapping[field] ?? columns[field] ?? "") !== columnKey(columns[field] ?? "");
  if (date === undefined || isUnmet("date") || isUnmet("close") || isUnmet("ticker")) return undefined;
  const long = { date, ticker, ...findExtras(names, close) };
  if (close) return { ...long, closes: [{ column: close, adjusted: isAdjusted(close) }] };
  if (long.extras.return) return { ...long, closes: [] };
  const closes = ticker || letters === "fields" ? [] : wideColumns(others);
  if (closes.length === 0) return undefined;
  const doubt =
    `its columns ${others.join(", ")} may be the fields of one ticker's bars, or tickers. ` +
    'For fields, set data.priceColumns.close to c. For tickers, name each column as in "C close"';
  return { date, ticker, closes, extras: {}, isCrsp: false, ...(letters === "either" && { doubt }) };
}
