// Filings from a table: one a row, as in a spreadsheet or edgar-crawler's JSON, or one company a row, as in financial-reports-sec.
import { BadFileError } from "../../../support/errors.js";
import { shown } from "../../../support/words.js";
import { isMarkup, readSource } from "../documents/document.js";
import { errorPageFault } from "../documents/error-pages.js";
import { EARLY_WINDOW, hasItems, type ParsedFiling, withFacts } from "../filing.js";
import { parseBody } from "../items/follow-pointers.js";
import { itemName } from "../items/item-numbers.js";
import { joinSections } from "../items/sections.js";
import type { ReadSettings } from "../settings.js";
import { isObject } from "../tables/json.js";
import { openTable } from "../tables/open-table.js";
import { parseDate } from "../tables/parse-date.js";
import {
  catchBadFile,
  columnKey,
  findColumns,
  flatMapRows,
  isBlank,
  memoizeLayout,
  type OnBad,
  placeWithin,
  type Row,
} from "../tables/table.js";
import { CellReader, FILING_COLUMNS, type FilingColumns } from "./row-facts.js";

const SPREADSHEET_CELL_CHARS = 32_767;
/** item7, section1a or partiiitem2, as `columnKey` spells them, or a bare 7. Captures the part, the word and the item. */
const ITEM_COLUMN = /^(?:part([1-4]|i{1,3}|iv)(?=item))?(item|section)?((?:1[0-6]|[1-9])[a-d]?)$/;

interface Layout {
  columns: FilingColumns;
  /** Pairs of item and column. */
  items: [string, string][];
}

export class NotFilingsError extends BadFileError {}

function itemColumns(names: string[], bare: boolean): Layout["items"] {
  return names.flatMap((name): Layout["items"] => {
    const [, part, prefix, item] = columnKey(name).match(ITEM_COLUMN) ?? [];
    return item && (prefix || bare) ? [[itemName(part, item), name]] : [];
  });
}

function layoutOf(names: string[], settings: ReadSettings): Layout {
  return { columns: findColumns(names, FILING_COLUMNS, settings.columns), items: itemColumns(names, false) };
}

/** Expands a company's row into one row for each of its filings, with the label and return at `horizon`. */
function unnest(row: Row, horizon: number): Row[] {
  const { filings, ...company } = row.cells;
  if (!Array.isArray(filings)) return [row];
  return filings.map((filing, index) => {
    const { labels, returns, report, ...facts } = filing ?? {};
    const label = labels?.[`${horizon}d`];
    const window = returns?.[`${horizon}d`];
    const outcome = { label, return: window?.ret, labelDate: window?.endDate, windowStart: window?.startDate };
    const cells = { ...company, ...facts, sections: report ?? {}, ...outcome };
    return { place: placeWithin(row, `filing ${index + 1}`), cells };
  });
}

type ParsedText = Pick<ParsedFiling, "body"> & Partial<ParsedFiling>;

function parseText(row: Row, { columns, items }: Layout, path: string, form: string | null): ParsedText {
  const textIn = (cell: unknown, column: string): string => {
    const text = Array.isArray(cell) && cell.every((part) => typeof part === "string") ? cell.join(" ") : cell;
    if (typeof text === "string") return text;
    if (isBlank(text)) return "";
    throw new BadFileError(path, row.place, `${column} must be text, not ${shown(text)}`);
  };
  const nested = row.cells[columns.sections ?? "sections"];
  const cells = isObject(nested) ? nested : row.cells;
  const ofItems = isObject(nested) ? itemColumns(Object.keys(nested), true) : items;
  const sections = Object.fromEntries(ofItems.map(([item, column]) => [item, textIn(cells[column], column)]));
  const joined = joinSections(sections, form);
  const text = columns.text === undefined ? "" : textIn(row.cells[columns.text], columns.text);
  if (!text.trim()) return { body: joined };
  if (joined.text) return { body: { ...joined, text, itemText: joined.text } };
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
  const table = flatMapRows(source, (row) => unnest(row, settings.horizon));
  const layoutIn = memoizeLayout((names) => layoutOf(names, settings));
  const reader = new CellReader(table, settings, (row) => layoutIn(row.cells).columns);

  async function read(row: Row): Promise<ParsedFiling> {
    const layout = layoutIn(row.cells);
    if (!hasText(layout)) {
      const Fault = Object.keys(layout.columns).length === 0 && row.place === null ? NotFilingsError : BadFileError;
      throw new Fault(path, row.place, `it has ${shown(Object.keys(row.cells))}, but not ${wanted}`);
    }
    const inRow = await reader.stated(row);
    const { body, stated: inText } = parseText(row, layout, path, inRow.form);
    const notes = [...(inRow.notes ?? []), ...(inText?.notes ?? [])];
    if (body.text.length === SPREADSHEET_CELL_CHARS)
      notes.push("the text is 32,767 characters, at which spreadsheets cut a cell");
    const windowStart = parseDate(row.cells.windowStart, "ymd");
    if (inRow.filingDate && windowStart && windowStart < inRow.filingDate) notes.push(EARLY_WINDOW);
    return { stated: { ...(inText ? withFacts(inRow, inText) : inRow), notes }, body, place: row.place };
  }

  for await (const row of table.rows(onBad)) {
    const filing = await catchBadFile(onBad, () => read(row));
    if (filing) yield filing;
  }
}
