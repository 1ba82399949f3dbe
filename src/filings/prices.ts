import { CsvError, parse } from "csv-parse/sync";
import { InputError } from "../support/errors.js";
import { compareText } from "../support/lists.js";
import { readText } from "../support/text-files.js";
import { shown } from "../support/words.js";
import { parseIsoDate } from "./dates.js";

export interface Close {
  date: string;
  close: number;
}

/** Each upper-case ticker's closes, in date order. */
export type Prices = Map<string, Close[]>;

export async function readPrices(path: string): Promise<Prices> {
  const days = new Map<string, Map<string, number>>();
  try {
    parse<Record<string, string>>(await readText(path), {
      trim: true,
      skip_records_with_empty_values: true,
      skip_empty_lines: true,
      columns(header) {
        const names = header.map((column) => column.toLowerCase());
        const absent = ["date", "ticker", "close"].find((column) => !names.includes(column));
        if (absent) throw new InputError(`${path} has no ${absent} column. Its header must be date,ticker,close.`);
        return names;
      },
      on_record(row, { lines }) {
        const [date, ticker, close] = [
          parseIsoDate(row.date ?? ""),
          row.ticker?.toUpperCase() ?? "",
          Number(row.close),
        ];
        const fault = (what: string): InputError => new InputError(`${path}, line ${lines}: ${what}.`);
        if (!row.close) return null;
        if (!date) throw fault(`the date ${shown(row.date)} isn't YYYY-MM-DD`);
        if (!(close > 0 && Number.isFinite(close))) throw fault(`the close ${shown(row.close)} isn't a price`);
        const series = days.get(ticker) ?? new Map<string, number>();
        if ((series.get(date) ?? close) !== close) throw fault(`${ticker} has a second, different close on ${date}`);
        days.set(ticker, series.set(date, close));
        return null;
      },
    });
  } catch (error) {
    throw error instanceof CsvError ? new InputError(`${path} isn't valid CSV. ${error.message}.`) : error;
  }
  const inOrder = (series: Map<string, number>): Close[] =>
    [...series].map(([date, close]) => ({ date, close })).sort((a, b) => compareText(a.date, b.date));
  return new Map([...days].map(([ticker, series]) => [ticker, inOrder(series)]));
}
