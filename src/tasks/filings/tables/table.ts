// Tables in any format: their rows, columns and blank cells.
import { BadFileError } from "../../../support/errors.js";

export interface Row {
  /** Such as "line 3". Null where the row is the whole file. */
  place: string | null;
  cells: Record<string, unknown>;
}

/** Handles a row or file that can't be read. If it returns, that row or file is skipped. */
export type OnBad = (error: BadFileError) => void;

export interface Table {
  path: string;
  delimiter?: string;
  /** Each call reads from the start. */
  rows: (onBad: OnBad) => AsyncGenerator<Row>;
}

/** A table in which each row is replaced by the rows that `expand` makes of it. */
export function flatMapRows(table: Table, expand: (row: Row) => Row[]): Table {
  async function* rows(onBad: OnBad): AsyncGenerator<Row> {
    for await (const row of table.rows(onBad)) yield* expand(row);
  }
  return { ...table, rows };
}

/** Such as "line 3, bar 2". */
export function placeWithin(row: Row, part: string): string {
  return row.place ? `${row.place}, ${part}` : part;
}

/** Runs `work`, and passes a BadFileError to `onBad`. */
export async function catchBadFile<Result>(onBad: OnBad, work: () => Promise<Result>): Promise<Result | undefined> {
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

/** Letter case, spaces and punctuation don't tell columns apart: "Filing Date" is filing_date. */
export function columnKey(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
}

/** Each field's column among `names`: the one in `mapping`, or else the first of its space-separated `aliases`. */
export function findColumns<Field extends string>(
  names: readonly string[],
  aliases: Record<Field, string>,
  mapping: Partial<Record<Field, string | undefined>>,
): Partial<Record<Field, string>> {
  const taken = Object.values<string | undefined>(mapping).flatMap((name) => (name ? columnKey(name) : []));
  const byKey = new Map(names.toReversed().map((name) => [columnKey(name), name]));
  const columns: Partial<Record<Field, string>> = {};
  for (const field of Object.keys(aliases) as Field[]) {
    const mapped = mapping[field];
    const unclaimed = aliases[field].split(" ").filter((key) => !taken.includes(key));
    const keys = mapped ? [columnKey(mapped), ...unclaimed] : unclaimed;
    const name = keys.map((key) => byKey.get(key)).find((match) => match !== undefined);
    if (name !== undefined) columns[field] = name;
  }
  return columns;
}

/** Calls `layoutOf` only when a row's column names differ from the previous row's, as they may in JSON. */
export function memoizeLayout<Layout>(layoutOf: (names: string[]) => Layout): (cells: object) => Layout {
  let last: { names: string[]; layout: Layout } | undefined;
  return (cells) => {
    const names = Object.keys(cells);
    if (last?.names.length !== names.length || last.names.some((name, column) => name !== names[column])) {
      last = { names, layout: layoutOf(names) };
    }
    return last.layout;
  };
}
