// Parses cells whose format is ambiguous, such as 01/02/2020 and 1,234. The user's setting or the file's other cells decide.

import { uniq } from "es-toolkit";
import { BadFileError, InputError } from "../../../support/errors.js";
import { shown } from "../../../support/words.js";
import type { ReadSettings } from "../settings.js";
import { DATE_ORDERS, type DateOrder, parseDate } from "./parse-date.js";
import { DECIMAL_MARKS, type DecimalMark, parseNumber } from "./parse-number.js";
import type { Row, Table } from "./table.js";

/** Selects the cells of a row that share one format. */
type CellsOf = (row: Row) => unknown[];
type Formats = Pick<ReadSettings, "dateOrder" | "decimal">;

interface CellType<Format, Value> {
  noun: string;
  setting: string;
  formats: readonly Format[];
  read: (cell: unknown, format: Format) => Value | undefined;
  /** The format to assume for a cell when nothing in the file decides. */
  fallback?: (cell: unknown) => Format | undefined;
}

export class CellParser<Format extends string, Value> {
  private possible: readonly Format[];
  private scanned = false;

  constructor(
    private readonly type: CellType<Format, Value>,
    private readonly configured: Format | undefined,
    private readonly table: Table,
    private readonly cellsOf: CellsOf,
  ) {
    this.possible = configured ? [configured] : type.formats;
  }

  /** Returns the cell's possible values, and rules out the formats that can't parse it, unless none can. */
  private narrow(cell: unknown): Value[] {
    const values = this.possible.map((format) => this.type.read(cell, format));
    const valid = values.filter((value) => value !== undefined);
    if (valid.length > 0) this.possible = this.possible.filter((_, index) => values[index] !== undefined);
    return uniq(valid);
  }

  private async scan(): Promise<void> {
    this.scanned = true;
    for await (const row of this.table.rows(() => {})) {
      for (const cell of this.cellsOf(row)) this.narrow(cell);
      if (this.possible.length === 1) return;
    }
  }

  async read(cell: unknown, column: string, { place }: Row): Promise<Value> {
    const { noun, setting, formats, read, fallback } = this.type;
    let values = this.narrow(cell);
    if (values.length > 1 && !this.scanned) values = await this.scan().then(() => this.narrow(cell));
    const format = values.length > 1 ? fallback?.(cell) : undefined;
    const value = format ? read(cell, format) : values[0];
    const subject = `${column || "the first column"} is ${shown(cell)}`;
    if (values.length > 1 && !format) {
      // Not a BadFileError: skipping ambiguous rows would keep only some days of each month.
      throw new InputError(
        `${this.table.path}${place ? `, ${place}` : ""}: ${subject}, which is ambiguous: ${values.join(" or ")}. ` +
          `Set ${setting} to ${this.possible.join(" or ")}.`,
      );
    }
    if (value !== undefined) return value;
    const why = this.configured ? `as ${setting} has it` : "as elsewhere in the file";
    const fitsAnother = formats.some((other) => read(cell, other) !== undefined);
    const how = fitsAnother ? ` written ${why} (${this.possible.join(" or ")})` : "";
    throw new BadFileError(this.table.path, place, `${subject}, which isn't ${noun}${how}`);
  }
}

export function dateParserFor(table: Table, settings: Formats, cellsOf: CellsOf): CellParser<DateOrder, string> {
  const type = { noun: "a date", setting: "data.dateOrder", formats: DATE_ORDERS, read: parseDate };
  return new CellParser(type, settings.dateOrder, table, cellsOf);
}

export function numberParserFor(table: Table, settings: Formats, cellsOf: CellsOf): CellParser<DecimalMark, number> {
  // Where the decimal mark is a comma, spreadsheets put semicolons between cells.
  const fallback = (cell: unknown): DecimalMark | undefined =>
    table.delimiter === ";" || String(cell).includes(",") ? undefined : "point";
  const type = { noun: "a number", setting: "data.decimal", formats: DECIMAL_MARKS, read: parseNumber, fallback };
  return new CellParser(type, settings.decimal, table, cellsOf);
}
