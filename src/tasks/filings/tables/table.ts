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

/** For each field, its name in `mapping` if that is among `names`, or else the first of its usual names that is. */
export function findColumns<Field extends string>(
  names: readonly string[],
  usual: Record<Field, string>,
  mapping: Partial<Record<Field, string | undefined>>,
): Partial<Record<Field, string>> {
  const taken = Object.values<string | undefined>(mapping).flatMap((name) => (name ? columnKey(name) : []));
  const byKey = new Map(names.toReversed().map((name) => [columnKey(name), name]));
  const found: Partial<Record<Field, string>> = {};
  for (const field of Object.keys(usual) as Field[]) {
    const mapped = mapping[field];
    const keys = [
      ...(mapped ? [columnKey(mapped)] : []),
      ...usual[field].split(" ").filter((key) => !taken.includes(key)),
    ];
    const name = keys.map((key) => byKey.get(key)).find((match) => match !== undefined);
    if (name !== undefined) found[field] = name;
  }
  return found;
}

/** Works out what a row's columns mean only when they differ from the row's before, as they may in JSON. */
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
