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
/** No table of one ticker's bars has more, and one of tickers that has all of O, H, L and C has hundreds. */
const MOST_BAR_COLUMNS = 16;
const NAME_CHARS = 100;
const CRSP_CLOSE = /^(?:prc|dlyprc|dlyclose|priceorbidaskaverage)$/;

export interface CloseColumn {
  column: string;
  /** Where the column's name gives it. */
  ticker?: string;
  adjusted: boolean;
}

export interface PriceLayout {
  date: string;
  ticker: string | undefined;
  /** Empty where CRSP's returns stand alone. */
  closes: CloseColumn[];
  beside: Partial<Record<keyof typeof EXTRA_COLUMNS, string>>;
  /** A minus sign then marks the average of bid and ask, and zero or a letter a day without a price. */
  isCrsp: boolean;
  /** Its closes are known to be as traded, and it has nothing to adjust them by. */
  lacksFactor?: boolean;
  /** Why it can't be read without a setting. */
  doubt?: string;
}

function wideColumns(names: string[]): CloseColumn[] {
  const fielded = names.flatMap((column) => {
    const [field] = column.match(CLOSE_FIELD) ?? [];
    const ticker = column.replace(CLOSE_FIELD, "").replace(/^[^\w^]+|^_+|[\W_]+$/g, "");
    return field && ticker && !namesAField(ticker) ? { column, ticker, adjusted: isAdjusted(field) } : [];
  });
  const adjusted = new Set(fielded.flatMap((own) => (own.adjusted ? own.ticker : [])));
  if (fielded.length > 0) return fielded.filter((own) => own.adjusted || !adjusted.has(own.ticker));
  return tickersAmong(names).map((column) => ({ column, ticker: column, adjusted: false }));
}

/** Whether one-letter names are the fields of a bar, tickers, or could be either. */
function lettersAre(names: string[], hasTicker: boolean): "fields" | "tickers" | "either" {
  const letters = names.filter((name) => BAR_FIELDS.includes(name.toLowerCase()));
  const has = (...wanted: string[]): boolean => wanted.every((one) => letters.some((own) => own.toLowerCase() === one));
  const isLower = letters.some((name) => name === name.toLowerCase());
  if (letters.length === 0 || names.length > MOST_BAR_COLUMNS) return "tickers";
  if (hasTicker || has("vw") || (isLower && (has("o", "h", "l") || (has("t") && letters.length === names.length))))
    return "fields";
  const areAll = letters.length === names.length;
  return has("c") && (has("o", "h", "l") || (isLower && areAll)) ? "either" : "tickers";
}

function besideClose(
  names: string[],
  close: string | undefined,
): Pick<PriceLayout, "beside" | "isCrsp" | "lacksFactor"> {
  const { divisor, reinvested, return: ret, split, ...identifiers } = findColumns(names, EXTRA_COLUMNS, {});
  const isVendors = (name: string): boolean => CRSP_CLOSE.test(columnKey(name)) || columnKey(name) === "prccd";
  // A close that someone has worked out beside the vendor's own has had its adjustments.
  const isRaw = !close || (!isAdjusted(close) && (isVendors(close) || !names.some(isVendors)));
  const isCrsp =
    isRaw && (CRSP_CLOSE.test(columnKey(close ?? "")) || Boolean(identifiers.permno) || /^dly/i.test(ret ?? ""));
  const adjustments = isRaw ? { divisor, reinvested, split, return: isCrsp ? ret : undefined } : {};
  const beside = Object.fromEntries(Object.entries({ ...identifiers, ...adjustments }).filter(([, name]) => name));
  return { beside, isCrsp, lacksFactor: isVendors(close ?? "") && !divisor && !adjustments.return };
}

export function detectLayout(all: string[], mapping: ColumnMapping): PriceLayout | undefined {
  const names = all.filter((name, column) => (name || column === 0) && name.length <= NAME_CHARS);
  const written = new Map(names.map((name) => [mapping.close === name ? name : withoutNumber(name), name]));
  const usual = findColumns([...written.keys()], PRICE_COLUMNS, mapping);
  const found = { ...usual, ...(usual.close && { close: written.get(usual.close) }) };
  const others = names.filter(
    (name) => name !== found.date && name !== found.ticker && !/^(Unnamed: \d+)?$/.test(name),
  );
  // Polygon's "adjusted" is true or false.
  const letters = found.close && found.close !== "adjusted" ? "tickers" : lettersAre(others, Boolean(found.ticker));
  if (letters === "fields") {
    const lettered = (letter: string): string | undefined => names.find((name) => name === letter);
    // A data frame's index may stand before the time.
    if (!mapping.date && lettered("t") && /^(|index|unnamed0)$/.test(columnKey(found.date ?? ""))) found.date = "t";
    found.close = (!mapping.close && (lettered("c") ?? lettered("C"))) || found.close;
    const ticker = found.ticker ?? (lettered("t") && lettered("T"));
    if (ticker) found.ticker = ticker;
  }
  const { date, ticker, close } = found;
  const isUnmet = (field: keyof ColumnMapping): boolean =>
    columnKey(mapping[field] ?? found[field] ?? "") !== columnKey(found[field] ?? "");
  if (date === undefined || isUnmet("date") || isUnmet("close") || isUnmet("ticker")) return undefined;
  const long = { date, ticker, ...besideClose(names, close) };
  if (close) return { ...long, closes: [{ column: close, adjusted: isAdjusted(close) }] };
  if (long.beside.return) return { ...long, closes: [] };
  const closes = ticker || letters === "fields" ? [] : wideColumns(others);
  if (closes.length === 0) return undefined;
  const doubt =
    `its columns ${others.join(", ")} may be the fields of one ticker's bars, or tickers. ` +
    'For fields, set data.priceColumns.close to c. For tickers, name each column as in "C close"';
  return { date, ticker, closes, beside: {}, isCrsp: false, ...(letters === "either" && { doubt }) };
}
