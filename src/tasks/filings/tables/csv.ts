// Delimited text as spreadsheets save it: with any usual delimiter, empty rows, and titles above the header.
import { pipeline, Readable } from "node:stream";
import { CsvError, type Options, parse } from "csv-parse";
import { parse as parseWhole } from "csv-parse/sync";
import { BadFileError } from "../../../support/errors.js";
import { overLimit, textStream } from "../../../support/files/text-files.js";
import { LIMITS } from "../../../support/limits.js";
import { shown } from "../../../support/words.js";
import type { OnBad, Row, Table } from "./table.js";

const DELIMITERS = [",", ";", "\t", "|"];
const HEAD = { rows: 40, chars: 2 ** 18 };
const LENIENT: Options = { relax_column_count: true, relax_quotes: true, record_delimiter: "\n", ltrim: true };

export interface Header {
  names: string[];
  /** How many rows it takes. */
  height: number;
}

export interface FindHeader {
  /** The header that begins with the first of these rows, if there is one. */
  at: (rows: string[][]) => Header | undefined;
  /** Completes "no row is a header with…", for the message. */
  wanted: string;
}

const isEmpty = (cells: string[]): boolean => cells.every((cell) => !cell.trim());
/** A row of dashes, as under the header of EDGAR's indexes. */
const isRule = (cells: string[]): boolean => cells.every((cell) => /^(?:[-=]{3,})?$/.test(cell.trim()));

/** Normalises line endings, within cells too, so that a text doesn't depend on the system that saved it. */
async function* withLineFeeds(path: string, encoding: string): AsyncGenerator<string> {
  let afterReturn = false;
  for await (const piece of textStream(path, encoding)) {
    yield (afterReturn ? piece.replace(/^\n/, "") : piece).replace(/\r\n?/g, "\n");
    afterReturn = piece.endsWith("\r");
  }
}

async function* records(path: string, encoding: string, delimiter: string): AsyncGenerator<[number, string[]]> {
  // Lines are counted in the parser: at a faulty record, earlier records may not have been yielded yet.
  let line = 1;
  const starts: number[] = [];
  const parser = parse({
    ...LENIENT,
    delimiter,
    max_record_size: LIMITS.lineBytes,
    on_record(cells, { lines }) {
      starts.push(line);
      line = lines + 1;
      return cells;
    },
  });
  try {
    for await (const cells of pipeline(Readable.from(withLineFeeds(path, encoding)), parser, () => {})) {
      const start = starts.shift() ?? line;
      if (!isEmpty(cells)) yield [start, cells];
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    if (error.code === "CSV_MAX_RECORD_SIZE") throw overLimit(path, `line ${line}`, LIMITS.lineBytes);
    const fault = error.code === "CSV_QUOTE_NOT_CLOSED" ? "a quotation mark is never closed" : error.message;
    throw new BadFileError(path, `line ${line}`, `it isn't valid CSV: ${fault}`);
  }
}

async function locateHeader(
  path: string,
  encoding: string,
  findHeader: FindHeader,
): Promise<{ delimiter: string; start: number; header: Header }> {
  let head = "";
  for await (const piece of withLineFeeds(path, encoding)) {
    head += piece;
    if (head.length >= HEAD.chars) break;
  }
  if (head.includes("\0")) throw new BadFileError(path, null, "it isn't UTF-8 text. Save it as CSV in UTF-8");
  const candidates = DELIMITERS.flatMap((delimiter) => {
    const options = { ...LENIENT, delimiter, to: HEAD.rows, skip_records_with_error: true };
    const untrimmed = parseWhole(head, { ...options, skip_records_with_empty_values: true });
    const rows = untrimmed.map((cells) => cells.map((cell) => cell.trim()));
    for (const start of rows.keys()) {
      const header = findHeader.at(rows.slice(start));
      if (header) return [{ delimiter, start, header }];
    }
    return [];
  });
  const [best] = candidates.sort((a, b) => b.header.names.length - a.header.names.length);
  if (best) return best;
  if (!head.trim()) throw new BadFileError(path, null, "it is empty");
  const first = shown(head.trimStart().split("\n", 1)[0]);
  throw new BadFileError(path, "line 1", `it is ${first}, and no row near it is a header with ${findHeader.wanted}`);
}

export async function openCsv(path: string, encoding: string, findHeader: FindHeader): Promise<Table> {
  const { delimiter, start, header } = await locateHeader(path, encoding, findHeader);
  const names = header.names.slice(0, header.names.findLastIndex(Boolean) + 1);
  const firstPlace = new Map([...names.entries()].reverse().map(([column, name]) => [name, column]));
  const duplicate = names.find((name, column) => name && firstPlace.get(name) !== column);
  if (duplicate) throw new BadFileError(path, null, `two columns are named ${shown(duplicate)}. Rename or remove one`);
  // A data frame's index has no name.
  const columns = [...names.entries()].filter(([column, name]) => name || column === 0);

  async function* rows(onBad: OnBad): AsyncGenerator<Row> {
    let above = start + header.height;
    for await (const [line, cells] of records(path, encoding, delimiter)) {
      // Files that were joined end to end repeat their header.
      if (above-- > 0 || isRule(cells) || names.every((name, column) => cells[column]?.trim() === name)) continue;
      if (isEmpty(cells.slice(names.length))) {
        const named = columns.map(([column, name]) => [name, cells[column]?.trim()]);
        yield { place: `line ${line}`, cells: Object.fromEntries(named) };
      } else {
        const fault = `it has ${cells.length} cells, but the header has ${names.length}. Quote cells that hold a ${shown(delimiter)}`;
        onBad(new BadFileError(path, `line ${line}`, fault));
      }
    }
  }
  return { path, delimiter, rows };
}
