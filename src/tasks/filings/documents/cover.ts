// Parses a filing's cover page. It never gives the filing date, which often differs from the date of the signatures.

import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { normaliseForm, parseCik, type StatedFacts } from "../filing.js";
import { commonFirst } from "../read/tickers.js";
import { parseDate } from "../tables/parse-date.js";
import type { XbrlFact } from "./html.js";

const COVER_CHARS = 12_000;
/** "FORM 10-K405", "FORM 10-QSB/A" or "FORM 20-F". */
const FORM = String.raw`FORM\s+((?:10\s?[-‐-–]?\s?[KQ](?:-?SB|T)?(?:40?5?)?|8-K|11-K|20-F|40-F)(?:\s?\/\s?A)?)(?![A-Z\d])`;
const NOT_A_NAME = /commission file|file (?:number|no)|transition period|year ended/i;
/** "(Exact name of registrant as specified in its charter)" */
const NAME_CAPTION = /\(\s*(?:exact\s+)?name\s+of\s+(?:the\s+|each\s+)?(?:registrant|small\s+business|company|issuer)/i;
const COVER_END = /securities\s+registered|check\s+(?:mark|whether)/i;
const LEGAL_FORM =
  /\b(?:inc|incorporated|corp|corporation|company|co|ltd|limited|l\.?p|l\.?l\.?c|plc|n\.v|trust|bancorp)\.?$/i;

function formOn(cover: string): string | null {
  // At the start of a line it is the title. Elsewhere it may be a mere mention, unless it is in capitals.
  const [, form] = cover.match(new RegExp(String.raw`^[ \t]*${FORM}`, "im")) ?? cover.match(new RegExp(FORM)) ?? [];
  return form ? normaliseForm(form) : null;
}

/** The line above the name's caption or, on a cover without one, the first line that ends in a legal form such as Inc. */
function companyOn(cover: string): string | null {
  const withoutRules = (line: string): string => line.replace(/[-_=]{3,}/g, "").replace(/\s+/g, " ");
  const linesBefore = (end: RegExp): string[] => {
    const lines = cover.slice(0, Math.max(0, cover.search(end))).split("\n");
    return lines.map((line) => withoutRules(line).trim()).filter((line) => /\p{L}/u.test(line));
  };
  const isName = (line: string): boolean => line.length <= 120 && !NOT_A_NAME.test(line);
  const [captioned] = linesBefore(NAME_CAPTION).slice(-1).filter(isName);
  return captioned ?? linesBefore(COVER_END).find((line) => isName(line) && LEGAL_FORM.test(line)) ?? null;
}

/** `tagged` has the document's inline XBRL facts, which win over its wording. */
export function readCover(text: string, tagged: XbrlFact[]): StatedFacts {
  const cover = text.slice(0, COVER_CHARS);
  const facts = tagged.map((fact) => ({ ...fact, value: fact.value.replace(/[\s\u200b]+/g, " ").trim() }));
  const factsNamed = (name: string): XbrlFact[] => facts.filter((fact) => fact.name === name);
  const fact = (name: string): string => factsNamed(name)[0]?.value ?? "";
  const tickers = commonTickers(factsNamed("TradingSymbol"), factsNamed("Security12bTitle"));
  const form = fact("DocumentType");
  const names = new Map(factsNamed("EntityRegistrantName").map(({ context, value }) => [context, value]));
  const ciks = factsNamed("EntityCentralIndexKey");
  const filers = ciks.map(({ context, value }) => ({
    cik: parseCik(value) ?? null,
    company: names.get(context) || null,
  }));
  // The facts of a joint filing's main registrant have the context of the report itself.
  const mainContext = factsNamed("DocumentType")[0]?.context;
  const main = filers[ciks.findIndex(({ context }) => context === mainContext)] ?? filers[0];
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

const COMMON_STOCK = /\b(?:common|ordinary|capital stock)\b/i;
const OTHER_SECURITY =
  /%|\b(?:prefer\w+|notes?|debentures?|bonds?|warrants?|rights?|guarantees?|etns?|(?:corporate|equity|purchase) units|units?,? (?:each|consisting|comprised))\b/i;

/** The first kind that a title names decides: "Warrants for Common Stock", but "Common Stock, with Rights". */
function kindOf(title: string): "common" | "other" | "unknown" {
  const common = title.search(COMMON_STOCK);
  const other = title.search(OTHER_SECURITY);
  if (other >= 0 && (common < 0 || other < common))
    return /^american deposit[ao]ry/i.test(title) && !/prefer/i.test(title) ? "common" : "other";
  return common >= 0 ? "common" : "unknown";
}

/** In the cover's order. Empty for a company that lists only its preferred stock or debt. */
function commonTickers(symbols: XbrlFact[], titles: XbrlFact[]): string[] {
  const titlesIn = group(titles, ({ context }) => context);
  const listed = [...group(symbols, ({ context }) => context)].flatMap(([context, facts]) =>
    facts.flatMap(({ value }, place) => {
      const ticker = value.replace(/["“”]/g, "").toUpperCase();
      const isTicker = /^[A-Z][A-Z\d.-]{0,9}$/.test(ticker) && !/^(NONE|NA|CK\d+)$/.test(ticker);
      return isTicker ? { ticker, kind: kindOf(titlesIn.get(context)?.[place]?.value ?? "") } : [];
    }),
  );
  const ofKind = (wanted: string): string[] =>
    uniq(listed.flatMap(({ ticker, kind }) => (kind === wanted ? ticker : [])));
  return ofKind("common").length > 0 ? ofKind("common") : commonFirst(ofKind("unknown"));
}
