// Parses a row's close, with its vendor's signs, missing-value codes and adjustment factors.
import { BadFileError } from "../../../support/errors.js";
import { shown } from "../../../support/words.js";
import type { CellParser } from "../tables/cell-parser.js";
import type { DecimalMark } from "../tables/parse-number.js";
import { isBlank, isBlankTicker, type Row } from "../tables/table.js";
import type { CloseColumn, PriceLayout } from "./layout.js";
import type { Quote } from "./series.js";

/** A missing value as R, pandas and Bloomberg write it. */
const UNKNOWN = /^(?:NA|<NA>|#N\/A .*)$/;
/** SAS's special missing values, in which WRDS gives CRSP's reasons. */
const LETTER_CODE = /^\.?[A-Z]$/;
/** A day that has a price, but no earlier one to give a return. CRSP's other codes are for days without a price. */
const FIRST_PRICE = /^(?:\.?C|-66(?:[.,]0*)?)$/;
/** Far beyond any market's, and small enough that products of them stay finite. */
const LARGEST = 1e30;

function isMissing(cell: unknown, isCrsp: boolean): boolean {
  return isBlank(cell) || (typeof cell === "string" && (UNKNOWN.test(cell) || (isCrsp && LETTER_CODE.test(cell))));
}

/** Without `close`, the row has only a return. */
export function hasQuote({ cells }: Row, layout: PriceLayout, close: CloseColumn | undefined): boolean {
  if (close) return !isMissing(cells[close.column], layout.isCrsp);
  const cell = cells[layout.extras.return ?? ""];
  if (isBlank(cell)) return !isBlankTicker(cells[layout.extras.permno ?? layout.ticker ?? ""]);
  return typeof cell === "object" || FIRST_PRICE.test(String(cell)) || !(isMissing(cell, true) || Number(cell) < -1);
}

/** Undefined where the vendor's code says that the day has no price. */
export async function parseQuote(
  row: Row,
  { extras, isCrsp }: PriceLayout,
  close: CloseColumn | undefined,
  numbers: CellParser<DecimalMark, number>,
  path: string,
): Promise<Quote | undefined> {
  const read = async (column: string | undefined): Promise<number | undefined> =>
    column === undefined || isMissing(row.cells[column], true)
      ? undefined
      : numbers.read(row.cells[column], column, row);
  const price = close ? await numbers.read(row.cells[close.column], close.column, row) : Number.NaN;
  if (price === 0 && (isCrsp || extras.divisor)) return undefined;
  if (close && price <= 0 && !isCrsp) {
    const fault = `${close.column} is ${shown(row.cells[close.column])}, but a price must be above zero`;
    throw new BadFileError(path, row.place, fault);
  }
  const divisor = extras.divisor ? await read(extras.divisor) : 1;
  // CRSP gives a factor of zero where it can't link a price to later ones.
  if (close && !(divisor && divisor > 0)) return undefined;
  const quote: Quote = {
    close: Math.abs(price) / (divisor ?? 1),
    adjusted: Boolean(close?.adjusted || extras.divisor || extras.return || extras.split),
  };
  for (const name of ["return", "reinvested", "split"] as const) {
    const value = extras[name] && (await read(extras[name]));
    if (typeof value === "number") quote[name] = value;
  }
  const { adjusted: _, ...amounts } = quote;
  if (quote.close < 1 / LARGEST || Object.values(amounts).some((amount) => amount > LARGEST))
    throw new BadFileError(path, row.place, `its close or a factor is of no possible size: ${shown(amounts)}`);
  return quote;
}
