// `prompt.anonymous`: hides which filing this is from a model that may remember what followed it.
import type { Described } from "./prompt.js";

const LEGAL_FORM =
  /(?:[\s,]+(?:&\s*)?(?:inc|incorporated|corp|corporation|co|company|ltd|limited|plc|llc|l\.?p|n\.?v|s\.?a)\.?)+$/i;
/** EDGAR's names end in a state, as in "ACME CORP /DE/". */
const STATE = /\s*[/\\]\s*\w{2,3}\s*[/\\]?$/;
const YEAR = /(?<![\d$.,])(?:19|20)\d\d(?![\d%]|[.,]\d)/g;
/** A pattern is made of the name, and a table's cell may be of any length. */
const NAME_CHARS = 200;

function asWord(pattern: string, flags: string): RegExp {
  return new RegExp(`(?<![\\p{L}\\p{N}])(?:${pattern})(?![\\p{L}\\p{N}])`, `gu${flags}`);
}

/** Years keep their order: in a filing of 2016, 2015 becomes YEAR-1. */
export function anonymise(text: string, { company, ticker, filingDate }: Described): string {
  const words = (company ?? "")
    .slice(0, NAME_CHARS)
    .replace(STATE, "")
    .replace(LEGAL_FORM, "")
    .replace(/^the\s+/i, "")
    .match(/[\p{L}\p{N}]+/gu);
  let hidden = words ? text.replace(asWord(words.join("(?:[^\\p{L}\\p{N}]{0,3}|\\sand\\s)"), "i"), "COMPANY") : text;
  // A single letter is more often a word or a label than the ticker.
  if (ticker && ticker.length > 1 && ticker.length <= NAME_CHARS)
    hidden = hidden.replace(asWord(ticker.replace(/\W/g, "\\W"), ""), "TICKER");
  return hidden.replace(YEAR, (year) => {
    const distance = Number(year) - Number(filingDate.slice(0, 4));
    return `YEAR${distance > 0 ? "+" : ""}${distance || ""}`;
  });
}
