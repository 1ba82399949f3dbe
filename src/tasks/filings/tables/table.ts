// Rows of named cells, whatever file they are in.
import { extname } from "node:path";
import { BadFileError } from "../../../support/errors.js";
import { type FindHeader, openCsv } from "./csv.js";
import { jsonRows } from "./json.js";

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

export const TABLE_EXTENSIONS = ["jsonl", "ndjson", "json", "csv", "tsv", "parquet"];

const UNREAD: [RegExp, string][] = [
  [/^(xls[xmb]?|ods|numbers)$/, "workbooks aren't read. Save the sheet as CSV"],
  [/^(zip|tar|tgz|7z|rar|bz2|xz|zst)$/, "archives other than .gz aren't read. Unpack it"],
  [/^(pdf|docx?|rtf)$/, "only text, HTML and tables are read"],
];

/** In lower case, and from before any `.gz`. Throws for kinds of file that are known and not read. */
export function extensionOf(path: string): string {
  const extension = extname(path.toLowerCase().replace(/\.gz$/, "")).slice(1);
  const refusal = UNREAD.find(([pattern]) => pattern.test(extension))?.[1];
  if (refusal) throw new BadFileError(path, null, refusal);
  return extension;
}

/** A file that is neither JSON nor Parquet by its name is delimited text. */
export async function openTable(path: string, encoding: string, findHeader: FindHeader): Promise<Table> {
  const extension = extensionOf(path);
  if (extension === "parquet") {
    const { parquetRows } = await import("./parquet.js");
    return { path, rows: () => parquetRows(path) };
  }
  if (!extension.includes("json")) return openCsv(path, encoding, findHeader);
  return { path, rows: (onBad) => jsonRows(path, encoding, extension === "json", onBad) };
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

/** Empty, or one of the ways in which exports say that a value is unknown. NA alone is also a ticker. */
export function isBlank(cell: unknown): boolean {
  if (typeof cell !== "string") return cell === null || cell === undefined || Number.isNaN(cell);
  return /^(|null|nan|nat|none|#?n\/a|[-–—.]|--)$/i.test(cell.trim());
}
