// The SEC's lists that aren't CSV: ticker.txt, which has no header, and the fixed-width form.idx and company.idx.
import { BadFileError } from "../../../support/errors.js";
import { textLines } from "../../../support/files/text-files.js";
import { shown } from "../../../support/words.js";
import type { OnBad, Row, Table } from "./table.js";

const HEAD_LINES = 20;
const LINE_CHARS = 400;
const TICKER_AND_CIK = /^([a-z][\w.-]{0,11})[\t,; ]+(\d{1,10})$/i;
const FIXED_HEADER = /^(Form Type +(?=Company Name +CIK)|Company Name +(?=Form Type +CIK))/;
const CIK_DATE_AND_FILE = / (\d{1,10}) +(\d{4}-?\d\d-?\d\d) +(\S+)$/;

type ReadLine = (line: string) => Row["cells"] | undefined;

const tickerRow: ReadLine = (line) => {
  const [, ticker, cik] = line.match(TICKER_AND_CIK) ?? [];
  return ticker ? { ticker: ticker.toUpperCase(), cik } : undefined;
};

function fixedRow(firstColumn: string): ReadLine {
  const [first, second] = firstColumn.startsWith("Form") ? ["form", "company"] : ["company", "form"];
  return (line) => {
    const end = line.match(CIK_DATE_AND_FILE);
    if (!end) return undefined;
    const [, cik, filingDate, file] = end;
    const names = { [first]: line.slice(0, firstColumn.length), [second]: line.slice(firstColumn.length, end.index) };
    return { ...names, cik, filingDate, file };
  };
}

function tableOf(path: string, encoding: string, firstLine: number, read: ReadLine): Table {
  async function* rows(onBad: OnBad): AsyncGenerator<Row> {
    for await (const { text, line } of textLines(path, encoding)) {
      // A daily index wraps its header, and all have a rule under it.
      if (line < firstLine || /^(?:-+|Date Filed +File Name)$/.test(text.trim())) continue;
      const cells = text.length <= LINE_CHARS ? read(text.trim()) : undefined;
      if (cells) yield { place: `line ${line}`, cells };
      else onBad(new BadFileError(path, `line ${line}`, `it is ${shown(text)}, unlike the list's other rows`));
    }
  }
  return { path, rows };
}

/** Undefined for any other file. */
export async function openEdgarList(path: string, encoding: string): Promise<Table | undefined> {
  let linesRead = 0;
  for await (const { text, line } of textLines(path, encoding)) {
    const start = text.slice(0, LINE_CHARS).trim();
    // A CSV's title line may look like a row of ticker.txt, but is seldom in lower case.
    if (linesRead === 0 && tickerRow(start) && (start.includes("\t") || start === start.toLowerCase()))
      return tableOf(path, encoding, line, tickerRow);
    const firstColumn = start.match(FIXED_HEADER)?.[0];
    if (firstColumn) return tableOf(path, encoding, line + 1, fixedRow(firstColumn));
    if (++linesRead === HEAD_LINES) break;
  }
  return undefined;
}
