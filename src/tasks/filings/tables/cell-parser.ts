// Whether 01/02/2020 is in January, and whether 1,234 is above two, is settled by the rest of its file or by the user.

import { uniq } from "es-toolkit";
import { BadFileError, InputError } from "../../../support/errors.js";
import { shown } from "../../../support/words.js";
import type { ReadSettings } from "../settings.js";
import { DATE_ORDERS, type DateOrder, parseDate } from "./parse-date.js";
import { DECIMAL_MARKS, type DecimalMark, parseNumber } from "./parse-number.js";
import type { Row, Table } from "./table.js";

/** The cells of a row that are written in one convention. */
type CellsOf = (row: Row) => unknown[];

interface Kind<Way, Value> {
  noun: string;
  setting: string;
  ways: readonly Way[];
  read: (cell: unknown, way: Way) => Value | undefined;
  /** Taken for a cell when nothing in the file speaks for any way. */
  usual?: (cell: unknown) => Way | undefined;
}

export class CellParser<Way extends string, Value> {
  private possible: readonly Way[];
  private scanned = false;

  constructor(
    private readonly kind: Kind<Way, Value>,
    private readonly chosen: Way | undefined,
    private readonly table: Table,
    private readonly cellsOf: CellsOf,
  ) {
    this.possible = chosen ? [chosen] : kind.ways;
  }

  /** The cell's possible values. Ways that can't read it are ruled out, unless none can. */
  private narrow(cell: unknown): Value[] {
    const values = this.possible.map((way) => this.kind.read(cell, way));
    const found = values.filter((value) => value !== undefined);
    if (found.length > 0) this.possible = this.possible.filter((_, index) => values[index] !== undefined);
    return uniq(found);
  }

  private async scan(): Promise<void> {
    this.scanned = true;
    for await (const row of this.table.rows(() => {})) {
      for (const cell of this.cellsOf(row)) this.narrow(cell);
      if (this.possible.length === 1) return;
    }
  }

  async read(cell: unknown, column: string, { place }: Row): Promise<Value> {
    const { noun, setting, ways, read, usual } = this.kind;
    let values = this.narrow(cell);
    if (values.length > 1 && !this.scanned) values = await this.scan().then(() => this.narrow(cell));
    const way = values.length > 1 ? usual?.(cell) : undefined;
    const value = way ? read(cell, way) : values[0];
    const subject = `${column || "the first column"} is ${shown(cell)}`;
    if (values.length > 1 && !way) {
      // Not a fault of one row: skipping such rows would keep only some days of each month.
      throw new InputError(
        `${this.table.path}${place ? `, ${place}` : ""}: ${subject}, which is ambiguous: ${values.join(" or ")}. ` +
          `Set ${setting} to ${this.possible.join(" or ")}.`,
      );
    }
    if (value !== undefined) return value;
    const why = this.chosen ? `as ${setting} has it` : "as elsewhere in the file";
    const fitsAnother = ways.some((other) => read(cell, other) !== undefined);
    const how = fitsAnother ? ` written ${why} (${this.possible.join(" or ")})` : "";
    throw new BadFileError(this.table.path, place, `${subject}, which isn't ${noun}${how}`);
  }
}

export function dateParserFor(
  table: Table,
  settings: Pick<ReadSettings, "dateOrder" | "decimal">,
  cellsOf: CellsOf,
): CellParser<DateOrder, string> {
  const kind = { noun: "a date", setting: "data.dateOrder", ways: DATE_ORDERS, read: parseDate };
  return new CellParser(kind, settings.dateOrder, table, cellsOf);
}

export function numberParserFor(
  table: Table,
  settings: Pick<ReadSettings, "dateOrder" | "decimal">,
  cellsOf: CellsOf,
): CellParser<DecimalMark, number> {
  // Where the decimal mark is a comma, spreadsheets put semicolons between cells.
  const usual = (cell: unknown): DecimalMark | undefined =>
    table.delimiter === ";" || String(cell).includes(",") ? undefined : "point";
  const kind = { noun: "a number", setting: "data.decimal", ways: DECIMAL_MARKS, read: parseNumber, usual };
  return new CellParser(kind, settings.decimal, table, cellsOf);
}
