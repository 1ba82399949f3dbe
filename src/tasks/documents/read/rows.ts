// JSON lines, with one document in each.

import { BadFileError } from "../../../support/errors.js";
import { digest } from "../../../support/files/hash.js";
import { briefly } from "../../../support/words.js";
import { jsonRows } from "../../filings/tables/json.js";
import { findColumns, isBlank, type OnBad } from "../../filings/tables/table.js";
import type { Document } from "../document.js";
import { blocksOf, type Content, plain } from "./content.js";
import { dateOfPath, dateOfValue, isDated } from "./dates.js";
import type { DocumentFile } from "./files.js";
import { titled, titleOfName } from "./from-content.js";
import { htmlContent } from "./html.js";
import { markdownContent } from "./markdown.js";
import { textContent } from "./text.js";

const COLUMNS = {
  text: "text content body markdown html pagecontent contents article contentsplit",
  title: "title headline subject name",
  date: "date published publishedat publisheddate publishdate datepublished pubdate created createdat timestamp time year",
  id: "id docid documentid uuid slug url path",
};
const HTML = /^\s*<(?:!doctype|\?xml|html|body|article|section|div|p|h[1-6]|ul|ol|table)[\s>]/i;
const MARKDOWN = /^(?:#{1,6} |```|\|.*\|\s*$)|\]\(\S+\)|\*\*\S|`\S+`/m;

function cellContent(cell: string): Content {
  const text = cell.replace(/\r\n?/g, "\n");
  if (HTML.test(text)) return htmlContent(text);
  return MARKDOWN.test(text) ? markdownContent(text) : textContent(text);
}

/** Returns the fault, if the row is no document. */
function rowDocument(file: DocumentFile, cells: Record<string, unknown>): Document | string {
  const filled = Object.keys(cells).filter((name) => !isBlank(cells[name]));
  const columns = findColumns(filled, COLUMNS, {});
  const text = columns.text && cells[columns.text];
  if (typeof text !== "string")
    return `it has no text under "text", "content" or "body". It has ${briefly(filled) || "nothing"}`;
  const date = columns.date ? dateOfValue(cells[columns.date]) : dateOfPath(file.stem);
  if (!isDated(date)) return date?.fault ?? 'it has no date. Give it a "date", as in 2024-03-01';
  const statedTitle = columns.title && plain(String(cells[columns.title]));
  const { title = titleOfName(file.stem), body } = titled({ ...cellContent(text), statedTitle });
  if (body.length === 0) return "it has no text";
  // A line's number would change when a row is put above it.
  const id = columns.id ? String(cells[columns.id]) : `${file.id}#${digest([title, date.date, text]).slice(0, 12)}`;
  return { id, title, ...date, blocks: blocksOf(body) };
}

export async function rowDocuments(file: DocumentFile, onBad: OnBad): Promise<Document[]> {
  const documents: Document[] = [];
  for await (const { place, cells } of jsonRows(file.path, "utf-8", file.extension === "json", onBad)) {
    const document = rowDocument(file, cells);
    if (typeof document === "string") onBad(new BadFileError(file.path, place, document));
    else documents.push(document);
  }
  return documents;
}
