// Which of the securities that a cover lists are the company's common stock.
import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { commonFirst } from "../read/tickers.js";
import type { Tagged } from "./html.js";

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
export function commonTickers(symbols: Tagged[], titles: Tagged[]): string[] {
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
