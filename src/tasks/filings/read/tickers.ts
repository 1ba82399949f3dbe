// Which of a company's tickers are its common stock, where nothing but their spelling tells.
import { type Filer, type StatedFacts, tickerKey } from "../filing.js";
import type { Prices } from "../prices/security-master.js";

/** More than any company has. */
export const MOST_TICKERS = 200;
/** Preferred stock, warrants, units and rights: by the NYSE's suffixes, and by Nasdaq's fifth letters. */
const MARKED_OTHER = /-(?:P[A-Z]{0,2}|PR-[A-Z]|W[ST]?(?:-?[A-C])?|UN?|R[TI]?)$|^[A-Z]{4}[PONMWUR]$/;
const SHARE_CLASS = /^-?[ABCKLV]$/;

/** Databases write NULL for a missing value, and covers say NONE. Either is a ticker only where prices have it. */
export function withoutPlaceholder(stated: StatedFacts, prices: Prices | undefined): StatedFacts {
  const { ticker } = stated;
  return (ticker === "NULL" || ticker === "NONE") && !prices?.has(ticker) ? { ...stated, ticker: null } : stated;
}

export function looksCommon(ticker: string): boolean {
  return !MARKED_OTHER.test(tickerKey(ticker));
}

/** Leaves out those that are marked as something else, or that add to another's letters, unless that leaves none. */
export function commonFirst(tickers: string[]): string[] {
  const listed = tickers.slice(0, MOST_TICKERS);
  const keys = listed.map(tickerKey);
  const extendsAnother = (key: string): boolean =>
    keys.some((root) => key !== root && key.startsWith(root) && !SHARE_CLASS.test(key.slice(root.length)));
  const common = listed.filter((ticker) => looksCommon(ticker) && !extendsAnother(tickerKey(ticker)));
  return common.length > 0 ? common : listed.slice(0, 1);
}

const SEVERAL = "data.index has several tickers that may be its common stock, and the first with prices is used";
const NOT_COMMON = "data.index has only a ticker that looks like that of a preferred stock, a warrant or a unit";

export class TickersByCik {
  private readonly byCik = new Map<string, { company: string | null; tickers: string[] }>();

  add({ cik, company, ticker }: StatedFacts): void {
    if (!cik || !ticker) return;
    const known = this.byCik.get(cik) ?? { company, tickers: [] };
    this.byCik.set(cik, known);
    if (known.tickers.length < MOST_TICKERS && !known.tickers.includes(ticker)) known.tickers.push(ticker);
  }

  private tickersOf({ cik }: Filer): string[] {
    return commonFirst(this.byCik.get(cik ?? "")?.tickers ?? []);
  }

  /** Fills gaps only. A joint filing becomes that of the filer whose stock is listed. */
  complete(stated: StatedFacts): StatedFacts {
    const filers = [{ cik: stated.cik, company: stated.company }, ...(stated.filers ?? [])];
    const own = stated.ticker && tickerKey(stated.ticker);
    const isWanted = (ticker: string): boolean => (own ? tickerKey(ticker) === own : looksCommon(ticker));
    const filer =
      filers.find((one) => this.tickersOf(one).some(isWanted)) ??
      (own ? filers[0] : filers.find((one) => this.tickersOf(one).length > 0));
    if (!filer) return stated;
    const named = {
      ...stated,
      cik: filer.cik,
      company: filer.company ?? this.byCik.get(filer.cik ?? "")?.company ?? null,
    };
    const tickers = this.tickersOf(filer);
    const [ticker] = tickers;
    if (own || !ticker) return named;
    const doubts = [...(tickers.length > 1 ? [SEVERAL] : []), ...(looksCommon(ticker) ? [] : [NOT_COMMON])];
    return { ...named, ticker, tickers, notes: [...(stated.notes ?? []), ...doubts] };
  }
}
