import { BadFileError, messageOf } from "../../../support/errors.js";
import { readText, textLines } from "../../../support/files/text-files.js";
import { LIMITS } from "../../../support/limits.js";
import { shown } from "../../../support/words.js";
import type { OnBad, Row } from "./table.js";

/** Scans the text, since JSON.parse on a file of nothing but brackets takes a hundred times its size in memory. */
function nestsTooDeeply(json: string): boolean {
  const bracketOrQuote = /["[\]{}]/g;
  const quoteOrEscape = /"|\\./gs;
  let depth = 0;
  for (let mark = bracketOrQuote.exec(json); mark; mark = bracketOrQuote.exec(json)) {
    if (mark[0] !== '"') {
      depth += mark[0] === "[" || mark[0] === "{" ? 1 : -1;
      if (depth > LIMITS.nesting) return true;
      continue;
    }
    quoteOrEscape.lastIndex = bracketOrQuote.lastIndex;
    let end = quoteOrEscape.exec(json);
    while (end && end[0] !== '"') end = quoteOrEscape.exec(json);
    if (!end) return false;
    bracketOrQuote.lastIndex = quoteOrEscape.lastIndex;
  }
  return false;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

function parse(text: string, path: string, firstLine: number): unknown {
  if (nestsTooDeeply(text)) {
    const fault = `its lists and objects nest deeper than the limit of ${LIMITS.nesting}. Flatten them`;
    return new BadFileError(path, `line ${firstLine}`, fault);
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    const position = Number(messageOf(error).match(/position (\d+)/)?.[1] ?? text.length);
    const line = firstLine + text.slice(0, position).trimEnd().split("\n").length - 1;
    return new BadFileError(path, `line ${line}`, `it isn't valid JSON (${messageOf(error)})`);
  }
}

/** Hugging Face's and pandas' exports put JSON lines in files named .json. */
async function hasValuePerLine(path: string, encoding: string): Promise<boolean> {
  let first: string | undefined;
  for await (const { text } of textLines(path, encoding)) {
    if (first !== undefined) return !(parse(first, path, 1) instanceof BadFileError);
    first = text;
  }
  return false;
}

/** The rows of a table that is stored as one JSON object. */
function listIn(whole: Record<string, unknown>): unknown[] | undefined {
  // The SEC's company_tickers.json has the keys 0, 1, 2…
  if (isObject(whole[0])) return Object.values(whole);
  // The SEC's other lists name their fields once, as pandas and Nasdaq Data Link do.
  const { data, fields, columns = fields, index } = isObject(whole.datatable) ? whole.datatable : whole;
  if (!Array.isArray(data) || !Array.isArray(columns)) return undefined;
  const names = columns.map((column) => (isObject(column) ? column.name : column));
  if (!names.every((name) => typeof name === "string")) return undefined;
  return data.map((row, place) => {
    if (!Array.isArray(row)) return row;
    const cells = row.slice(0, names.length).map((cell, column) => [names[column], cell]);
    return Object.fromEntries(Array.isArray(index) ? [["", index[place]], ...cells] : cells);
  });
}

async function* values(path: string, encoding: string, mayBeWhole: boolean): AsyncGenerator<[string | null, unknown]> {
  if (!mayBeWhole || (await hasValuePerLine(path, encoding))) {
    for await (const { text, line } of textLines(path, encoding)) yield [`line ${line}`, parse(text, path, line)];
    return;
  }
  const whole = parse(await readText(path, encoding), path, 1);
  const list = Array.isArray(whole) ? whole : isObject(whole) ? listIn(whole) : undefined;
  if (!list) yield [null, whole];
  for (const [index, value] of list?.entries() ?? []) yield [`entry ${index + 1}`, value];
}

/** JSON lines or, if `mayBeWhole`, one object or a list of them. */
export async function* jsonRows(
  path: string,
  encoding: string,
  mayBeWhole: boolean,
  onBad: OnBad,
): AsyncGenerator<Row> {
  for await (const [place, value] of values(path, encoding, mayBeWhole)) {
    if (value instanceof BadFileError) onBad(value);
    else if (isObject(value)) yield { place, cells: value };
    else onBad(new BadFileError(path, place, `it must be an object, not ${shown(value)}`));
  }
}
