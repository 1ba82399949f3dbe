// Filings from a table: one a row, as in a spreadsheet or edgar-crawler's JSON, or one company a row, as in financial-reports-sec.
import { BadFileError } from "../../../support/errors.js";
import { shown } from "../../../support/words.js";
import { isMarkup, readSource } from "../documents/document.js";
import { errorPageFault } from "../documents/error-pages.js";
import { type Body, EARLY_WINDOW, hasItems, type ParsedFiling, withFacts } from "../filing.js";
import { parseBody } from "../items/follow-pointers.js";
import { itemName } from "../items/item-numbers.js";
import { joinSections } from "../items/sections.js";
import type { ReadSettings } from "../settings.js";
import { isObject } from "../tables/json.js";
import { openTable } from "../tables/open-table.js";
import { parseDate } from "../tables/parse-date.js";
import { catchBadFile, columnKey, findColumns, isBlank, memoizeLayout, type OnBad, type Row } from "../tables/table.js";
import { CellReader, FILING_COLUMNS, type FilingColumns } from "./row-facts.js";

const SPREADSHEET_CELL_CHARS = 32_767;

interface Layout {
  columns: FilingColumns;
  /** Pairs of item and column. */
  items: [string, string][];
}

export class NotFilingsError extends BadFileError {}

function itemColumns(names: string[], bare: boolean): Layout["items"] {
  return names.flatMap((name): Layout["items"] => {
    const [, part, prefix, item] =
      columnKey(name).match(/^(?:part([1-4]|i{1,3}|iv)(?=item))?(item|section)?((?:1[0-6]|[1-9])[a-d]?)$/) ?? [];
    return item && (prefix || bare) ? [[itemName(part, item), name]] : [];
  });
}

function layoutOf(names: string[], settings: ReadSettings): Layout {
  return { columns: findColumns(names, FILING_COLUMNS, settings.columns), items: itemColumns(names, false) };
}

/** A company's row as one for each of its filings, with the label and return of the horizon. */
function unnest({ place, cells }: Row, horizon: number): Row[] {
  const { filings, ...company } = cells;
  if (!Array.isArray(filings)) return [{ place, cells }];
  return filings.map((filing, index) => {
    const { labels, returns, report, ...own } = filing ?? {};
    const [label, window] = [labels?.[`${horizon}d`], returns?.[`${horizon}d`]];
    const outcome = { label, return: window?.ret, labelDate: window?.endDate, windowStart: window?.startDate };
    const where = [place, `filing ${index + 1}`].filter(Boolean).join(", ");
    return { place: where, cells: { ...company, ...own, sections: report ?? {}, ...outcome } };
  });
}

function readRow(
  row: Row,
  { columns, items }: Layout,
  path: string,
  form: string | null,
): Pick<ParsedFiling, "body"> & Partial<ParsedFiling> {
  const textIn = (cell: unknown, column: string): string => {
    const text = Array.isArray(cell) && cell.every((part) => typeof part === "string") ? cell.join(" ") : cell;
    if (typeof text === "string") return text;
    if (isBlank(text)) return "";
    throw new BadFileError(path, row.place, `${column} must be text, not ${shown(text)}`);
  };
  const nested = row.cells[columns.sections ?? "sections"];
  const [holder, own] = isObject(nested) ? [nested, itemColumns(Object.keys(nested), true)] : [row.cells, items];
  const given: Body = joinSections(
    Object.fromEntries(own.map(([item, column]) => [item, textIn(holder[column], column)])),
    form,
  );
  const text = columns.text === undefined ? "" : textIn(row.cells[columns.text], columns.text);
  if (!text.trim()) return { body: given };
  if (given.text) return { body: { ...given, text, itemText: given.text } };
  if (isMarkup(text)) return readSource(text, path, row.place, form);
  const body = parseBody(text, form);
  const fault = hasItems(body) ? undefined : errorPageFault(text);
  if (fault) throw new BadFileError(path, row.place, fault);
  return { body };
}

export async function* readRows(path: string, settings: ReadSettings, onBad: OnBad): AsyncGenerator<ParsedFiling> {
  const hasText = ({ columns, items }: Layout): boolean => Boolean(columns.text ?? columns.sections ?? items[0]);
  const wanted = settings.columns.text
    ? `the column ${shown(settings.columns.text)} (data.columns.text)`
    : "a text column. Name yours in data.columns.text or, if the table only lists files, give it as data.index";
  const source = await openTable(path, settings.encoding, {
    wanted,
    at: ([names = []]) =>
      names.filter(Boolean).length > 1 && hasText(layoutOf(names, settings)) ? { names, height: 1 } : undefined,
  });
  const table = {
    ...source,
    async *rows(report: OnBad): AsyncGenerator<Row> {
      for await (const row of source.rows(report)) yield* unnest(row, settings.horizon);
    },
  };
  const layoutIn = memoizeLayout((names) => layoutOf(names, settings));
  const reader = new CellReader(table, settings, (row) => layoutIn(row.cells).columns);

  async function read(row: Row): Promise<ParsedFiling> {
    const layout = layoutIn(row.cells);
    if (!hasText(layout)) {
      const Fault = Object.keys(layout.columns).length === 0 && row.place === null ? NotFilingsError : BadFileError;
      throw new Fault(path, row.place, `it has ${shown(Object.keys(row.cells))}, but not ${wanted}`);
    }
    const own = await reader.stated(row);
    const { body, stated: inText } = readRow(row, layout, path, own.form);
    const notes = [
      ...(own.notes ?? []),
      ...(inText?.notes ?? []),
      ...(body.text.length === SPREADSHEET_CELL_CHARS
        ? ["the text is 32,767 characters, at which spreadsheets cut a cell"]
        : []),
      ...(own.filingDate && (parseDate(row.cells.windowStart, "ymd") ?? "z") < own.filingDate ? [EARLY_WINDOW] : []),
    ];
    return { stated: { ...(inText ? withFacts(own, inText) : own), notes }, body, place: row.place };
  }

  for await (const row of table.rows(onBad)) {
    const found = await catchBadFile(onBad, () => read(row));
    if (found) yield found;
  }
}
