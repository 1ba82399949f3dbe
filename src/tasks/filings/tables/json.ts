import { BadFileError, messageOf } from "../../../support/errors.js";
import { readText, textLines } from "../../../support/text-files.js";
import { shown } from "../../../support/words.js";
import type { OnBad, Row } from "./table.js";

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

function parse(text: string, path: string, firstLine: number): unknown {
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

async function* values(path: string, encoding: string, mayBeWhole: boolean): AsyncGenerator<[string | null, unknown]> {
  if (!mayBeWhole || (await hasValuePerLine(path, encoding))) {
    for await (const { text, line } of textLines(path, encoding)) yield [`line ${line}`, parse(text, path, line)];
    return;
  }
  const whole = parse(await readText(path, encoding), path, 1);
  // The SEC's company_tickers.json is a list written as an object with the keys 0, 1, 2…
  const list = Array.isArray(whole) ? whole : isObject(whole) && isObject(whole[0]) ? Object.values(whole) : undefined;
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
