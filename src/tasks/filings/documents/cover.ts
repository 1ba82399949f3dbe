// What a filing's first page says of it. It never gives the filing date: a signature's date is often another.

import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { normaliseForm, parseCik, type StatedFacts } from "../filing.js";
import { commonFirst } from "../read/tickers.js";
import { parseDate } from "../tables/parse-date.js";
import type { XbrlFact } from "./html.js";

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
  return form ? normaliseForm(form) : null;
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
export function readCover(text: string, tagged: XbrlFact[]): StatedFacts {
  const cover = text.slice(0, COVER_CHARS);
  const facts = tagged.map((fact) => ({ ...fact, value: fact.value.replace(/[\s\u200b]+/g, " ").trim() }));
  const all = (name: string): XbrlFact[] => facts.filter((fact) => fact.name === name);
  const fact = (name: string): string => all(name)[0]?.value ?? "";
  const [tickers, form] = [commonTickers(all("TradingSymbol"), all("Security12bTitle")), fact("DocumentType")];
  const names = new Map(all("EntityRegistrantName").map(({ context, value }) => [context, value]));
  const filers = all("EntityCentralIndexKey").map(({ context, value }) => ({
    cik: parseCik(value) ?? null,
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
    form: form ? normaliseForm(form) : formOn(cover),
    filingDate: null,
    yearEnd: parseDate(fact("DocumentPeriodEndDate"), "mdy") ?? parseDate(ended, "mdy"),
  };
}

const COMMON = /\b(?:common|ordinary|capital stock)\b/i;
const OTHER =
  /%|\b(?:prefer\w+|notes?|debentures?|bonds?|warrants?|rights?|guarantees?|etns?|(?:corporate|equity|purchase) units|units?,? (?:each|consisting|comprised))\b/i;

/** The first kind that a title names is its own: "Warrants for Common Stock", but "Common Stock, with Rights". */
function kindOf(title: string): "common" | "other" | "unknown" {
  const [common, other] = [title.search(COMMON), title.search(OTHER)];
  if (other >= 0 && (common < 0 || other < common))
    return /^american deposit[ao]ry/i.test(title) && !/prefer/i.test(title) ? "common" : "other";
  return common >= 0 ? "common" : "unknown";
}

/** In the cover's order. Empty for a company that lists only its preferred stock or debt. */
export function commonTickers(symbols: XbrlFact[], titles: XbrlFact[]): string[] {
  const titlesIn = group(titles, ({ context }) => context);
  const listed = [...group(symbols, ({ context }) => context)].flatMap(([context, own]) =>
    own.flatMap(({ value }, place) => {
      const ticker = value.replace(/["“”]/g, "").toUpperCase();
      const isTicker = /^[A-Z][A-Z\d.-]{0,9}$/.test(ticker) && !/^(NONE|NA|CK\d+)$/.test(ticker);
      return isTicker ? { ticker, kind: kindOf(titlesIn.get(context)?.[place]?.value ?? "") } : [];
    }),
  );
  const ofKind = (wanted: string): string[] =>
    uniq(listed.flatMap(({ ticker, kind }) => (kind === wanted ? ticker : [])));
  return ofKind("common").length > 0 ? ofKind("common") : commonFirst(ofKind("unknown"));
}
