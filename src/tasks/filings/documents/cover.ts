// What a filing's first page says of it. It never gives the filing date: a signature's date is often another.
import { cikOf, formName, type Stated } from "../filing.js";
import { readDate } from "../tables/date-spellings.js";
import type { Tagged } from "./html.js";
import { commonTickers } from "./securities.js";

const COVER_CHARS = 12_000;
const FORM = String.raw`FORM\s+((?:10\s?[-‐-–]?\s?[KQ](?:-?SB|T)?(?:40?5?)?|8-K|11-K|20-F|40-F)(?:\s?\/\s?A)?)(?![A-Z\d])`;
const ABOVE_NAME = /commission file|file (?:number|no)|transition period|year ended/i;
const NAME_CAPTION = /\(\s*(?:exact\s+)?name\s+of\s+(?:the\s+|each\s+)?(?:registrant|small\s+business|company|issuer)/i;
const COVER_END = /securities\s+registered|check\s+(?:mark|whether)/i;
const LEGAL_FORM =
  /\b(?:inc|incorporated|corp|corporation|company|co|ltd|limited|l\.?p|l\.?l\.?c|plc|n\.v|trust|bancorp)\.?$/i;

function formOn(cover: string): string | null {
  // A line of its own is the title. Elsewhere it may be a mention, unless it is in capitals.
  const [, form] = cover.match(new RegExp(String.raw`^[ \t]*${FORM}`, "im")) ?? cover.match(new RegExp(FORM)) ?? [];
  return form ? formName(form) : null;
}

/** The line above the caption that asks for it or, on a cover without one, the first that ends as a company's name does. */
function companyOn(cover: string): string | null {
  const linesBefore = (end: RegExp): string[] =>
    cover
      .slice(0, Math.max(0, cover.search(end)))
      .split("\n")
      .map((line) =>
        line
          .replace(/[-_=]{3,}/g, "")
          .replace(/\s+/g, " ")
          .trim(),
      )
      .filter((line) => /\p{L}/u.test(line));
  const isName = (line: string): boolean => line.length <= 120 && !ABOVE_NAME.test(line);
  const [captioned] = linesBefore(NAME_CAPTION).slice(-1).filter(isName);
  return captioned ?? linesBefore(COVER_END).find((line) => isName(line) && LEGAL_FORM.test(line)) ?? null;
}

/** `tagged` has the document's inline XBRL facts, which win over its wording. */
export function readCover(text: string, tagged: Tagged[]): Stated {
  const cover = text.slice(0, COVER_CHARS);
  const facts = tagged.map((fact) => ({ ...fact, value: fact.value.replace(/[\s\u200b]+/g, " ").trim() }));
  const all = (name: string): Tagged[] => facts.filter((fact) => fact.name === name);
  const fact = (name: string): string => all(name)[0]?.value ?? "";
  const [tickers, form] = [commonTickers(all("TradingSymbol"), all("Security12bTitle")), fact("DocumentType")];
  const names = new Map(all("EntityRegistrantName").map(({ context, value }) => [context, value]));
  const filers = all("EntityCentralIndexKey").map(({ context, value }) => ({
    cik: cikOf(value) ?? null,
    company: names.get(context) || null,
  }));
  // The facts of a joint filing's main registrant have the context of the report itself.
  const mainContext = all("DocumentType")[0]?.context;
  const main =
    filers[
      Math.max(
        0,
        all("EntityCentralIndexKey").findIndex(({ context }) => context === mainContext),
      )
    ];
  const ended = cover.match(/(?:year|period)\s+end(?:ed|ing):?\s+([a-z]+\.?\s+\d\d?\s?,?\s+\d{4})/i)?.[1];
  return {
    id: null,
    cik: main?.cik ?? null,
    ticker: tickers[0] ?? null,
    ...(tickers.length > 1 && { tickers }),
    ...(filers.length > 1 && { filers }),
    company: (filers.length > 1 && main?.company) || fact("EntityRegistrantName") || companyOn(cover),
    form: form ? formName(form) : formOn(cover),
    filingDate: null,
    yearEnd: readDate(fact("DocumentPeriodEndDate"), "mdy") ?? readDate(ended, "mdy"),
  };
}
