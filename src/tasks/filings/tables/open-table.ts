// Opens a table, whatever file it is in.

import { extname } from "node:path";
import { BadFileError } from "../../../support/errors.js";
import { type FindHeader, openCsv } from "./csv.js";
import { jsonRows } from "./json.js";
import type { Table } from "./table.js";

export const TABLE_EXTENSIONS = ["jsonl", "ndjson", "json", "csv", "tsv", "parquet"];

const UNSUPPORTED: [RegExp, string][] = [
  [/^(xls[xmb]?|ods|numbers)$/, "workbooks aren't read. Save the sheet as CSV"],
  [/^(zip|tar|tgz|7z|rar|bz2|xz|zst)$/, "archives other than .gz aren't read. Unpack it"],
  [/^(pdf|docx?|rtf)$/, "only text, HTML and tables are read"],
];

/** In lower case, ignoring a final `.gz`. Throws for known formats that aren't supported. */
export function extensionOf(path: string): string {
  const extension = extname(path.toLowerCase().replace(/\.gz$/, "")).slice(1);
  const refusal = UNSUPPORTED.find(([pattern]) => pattern.test(extension))?.[1];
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
