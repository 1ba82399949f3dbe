// What a row of a table says about a filing, besides its text.

import { BadFileError } from "../../../support/errors.js";
import { shown } from "../../../support/words.js";
import { type Direction, normaliseForm, parseCik, type StatedFacts } from "../filing.js";
import type { ReadSettings } from "../settings.js";
import { type CellParser, dateParserFor, numberParserFor } from "../tables/cell-parser.js";
import { columnKey, isBlank, isBlankTicker, type Row, type Table } from "../tables/table.js";
import { commonFirst } from "./tickers.js";

/** The usual names of each column, likeliest first, as `columnKey` spells them. */
export const FILING_COLUMNS = {
  id: "id filingid accessionnumber accessionno accession adsh docid",
  file: "file filename filepath path primarydocument",
  cik: "cik cikstr ciknumber centralindexkey",
  ticker: "ticker symbol tickersymbol tradingsymbol tickers tic",
  company: "company companyname name registrant entityname conm title",
  form: "form formtype filingtype",
  filingDate: "filingdate datefiled fileddate filedat filedon filed filedasofdate fdate date",
  text: "text filingtext fulltext content body contentsplit mda",
  sections: "sections",
  return: "return ret return30d 30dayreturn forwardreturn",
  label: "label direction",
  labelDate: "labeldate",
};

type Field = keyof typeof FILING_COLUMNS;

export type FilingColumns = Partial<Record<Field, string>>;

/** 0 and 1 are absent on purpose: data sets disagree on which is up. */
const LABEL_WORDS = new Map<string, Direction>([
  ["up", "up"],
  ["positive", "up"],
  ["down", "down"],
  ["negative", "down"],
]);

export class CellReader {
  private readonly dates;
  private readonly numbers;

  constructor(
    private readonly table: Table,
    private readonly settings: ReadSettings,
    private readonly columnsOf: (row: Row) => FilingColumns,
  ) {
    this.dates = dateParserFor(table, settings, (row) => [this.cell(row, "filingDate")]);
    this.numbers = numberParserFor(table, settings, (row) => [this.cell(row, "return")]);
  }

  /** Undefined if the cell is blank. A list gives its first element. */
  private cell(row: Row, field: Field): unknown {
    const column = this.columnsOf(row)[field];
    const [cell] = column === undefined ? [] : [row.cells[column]].flat();
    // A spreadsheet turns the ticker TRUE into a boolean.
    if (field === "ticker") return isBlankTicker(cell) ? undefined : cell === true ? "TRUE" : cell;
    return isBlank(cell) || (field === "return" && cell === "NA") ? undefined : cell;
  }

  private fault(row: Row, field: Field, requirement: string): BadFileError {
    const fault = `${this.columnsOf(row)[field]} is ${shown(this.cell(row, field))}, but must be ${requirement}`;
    return new BadFileError(this.table.path, row.place, fault);
  }

  private text(row: Row, field: Field): string | null {
    const cell = this.cell(row, field);
    if (typeof cell === "object" || typeof cell === "boolean") throw this.fault(row, field, "text");
    return cell === undefined ? null : String(cell).trim();
  }

  /** From a list of a company's tickers, takes the first that looks like its common stock. */
  private ticker(row: Row): string | null {
    const cell = row.cells[this.columnsOf(row).ticker ?? ""];
    const symbols = Array.isArray(cell) ? cell : [];
    const listed = symbols.filter((symbol) => typeof symbol === "string" && !isBlankTicker(symbol));
    const [ticker = this.text(row, "ticker")] = commonFirst(listed.map((symbol) => symbol.trim()));
    return ticker;
  }

  private label(row: Row): string | undefined {
    if (this.settings.labelColumn === "ignored") return undefined;
    if (this.settings.labelColumn === "classes") return this.className(row);
    const word = this.text(row, "label");
    const label = LABEL_WORDS.get(word?.toLowerCase() ?? "");
    if (word && !label) throw this.fault(row, "label", "up or down. For other classes, set data.target to column");
    return label;
  }

  /** Keeps a label that looks like a missing value, such as NA, since the target decides about those. */
  private className(row: Row): string | undefined {
    const name = this.columnsOf(row).label;
    const [cell, ...more] = name === undefined ? [] : [row.cells[name]].flat();
    if (cell === undefined || cell === null || Number.isNaN(cell)) return undefined;
    if (more.length > 0 || typeof cell === "object") {
      const fault = `${name} is ${shown(row.cells[String(name)])}, but must be one class`;
      throw new BadFileError(this.table.path, row.place, fault);
    }
    const label = String(cell).trim().replace(/\s+/g, " ");
    // A data frame writes whole numbers as 1.0 once their column has a gap.
    return label.replace(/^(-?\d+)\.0+$/, "$1") || undefined;
  }

  /** The columns in `data.columns` that the table lacks. Only a warning, since tables of several layouts may be mixed. */
  private absent(columns: FilingColumns): [string, string | undefined][] {
    return Object.entries(this.settings.columns).filter(
      ([field, name]) => name && field !== "file" && columnKey(columns[field as Field] ?? "") !== columnKey(name),
    );
  }

  async stated(row: Row): Promise<StatedFacts> {
    const columns = this.columnsOf(row);
    const read = <Format extends string, Value>(field: Field, parser: CellParser<Format, Value>) => {
      const cell = this.cell(row, field);
      return cell === undefined ? undefined : parser.read(cell, columns[field] ?? field, row);
    };
    const cikText = this.text(row, "cik");
    const form = this.text(row, "form");
    const cik = cikText === null ? null : parseCik(cikText);
    if (cik === undefined) throw this.fault(row, "cik", "up to ten digits");
    return {
      id: this.text(row, "id"),
      cik,
      ticker: this.ticker(row),
      company: this.text(row, "company"),
      form: form && normaliseForm(form),
      filingDate: (await read("filingDate", this.dates)) ?? null,
      return: await read("return", this.numbers),
      label: this.label(row),
      labelDate: await read("labelDate", this.dates),
      file: this.text(row, "file") ?? undefined,
      notes: this.absent(columns).map(
        ([field, name]) => `its table has no column ${shown(name)} (data.columns.${field})`,
      ),
    };
  }
}
