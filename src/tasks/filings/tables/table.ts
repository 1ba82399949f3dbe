import { BadFileError } from "../../../support/errors.js";

export interface Row {
  /** Such as "line 3". Null where the row is the whole file. */
  place: string | null;
  cells: Record<string, unknown>;
}

/** Gets a row that can't be read. It throws, or the row is left out. */
export type OnBad = (error: BadFileError) => void;

export interface Table {
  path: string;
  delimiter?: string;
  /** From the start, each time. */
  rows: (onBad: OnBad) => AsyncGenerator<Row>;
}

/** Runs `work`, and hands a fault of the file to `onBad`. */
export async function unlessBad<Result>(onBad: OnBad, work: () => Promise<Result>): Promise<Result | undefined> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof BadFileError)) throw error;
    onBad(error);
    return undefined;
  }
}

/** NAN, NAT and NA are real tickers, and exports spell a missing value otherwise: NaN, nan, NaT, None or null. */
export function isBlankTicker(cell: unknown): boolean {
  return isBlank(cell) && !(typeof cell === "string" && /^(?:[A-Z]+|nat)$/.test(cell.trim()));
}

/** Empty, or one of the ways in which exports say that a value is unknown. */
export function isBlank(cell: unknown): boolean {
  if (typeof cell !== "string") return cell === null || cell === undefined || Number.isNaN(cell);
  return /^(|null|nan|nat|none|#?n\/a|[-–—.]|--)$/i.test(cell.trim());
}
