// Chooses a filing's ticker among its company's, where only their spelling tells which is the common stock.
import { type Filer, type StatedFacts, tickerKey } from "../filing.js";
import type { Prices } from "../prices/security-master.js";

/** More than any company has. */
const MOST_TICKERS = 200;
/** Preferred stock, warrants, units and rights: by the NYSE's suffixes, and by Nasdaq's fifth letters. */
const NOT_COMMON_SUFFIX = /-(?:P[A-Z]{0,2}|PR-[A-Z]|W[ST]?(?:-?[A-C])?|UN?|R[TI]?)$|^[A-Z]{4}[PONMWUR]$/;
const SHARE_CLASS = /^-?[ABCKLV]$/;

/** Databases write NULL for a missing value, and covers say NONE. Either is a ticker only where prices have it. */
export function withoutPlaceholder(stated: StatedFacts, prices: Prices | undefined): StatedFacts {
  const { ticker } = stated;
  return (ticker === "NULL" || ticker === "NONE") && !prices?.has(ticker) ? { ...stated, ticker: null } : stated;
}

function looksCommon(ticker: string): boolean {
  return !NOT_COMMON_SUFFIX.test(tickerKey(ticker));
}

/** Drops tickers with a non-common suffix, and those that extend another ticker. If none is left, keeps the first. */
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

/** The tickers that `data.index` gives each CIK. */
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
    const statedKey = stated.ticker && tickerKey(stated.ticker);
    const isWanted = (ticker: string): boolean => (statedKey ? tickerKey(ticker) === statedKey : looksCommon(ticker));
    const filer =
      filers.find((candidate) => this.tickersOf(candidate).some(isWanted)) ??
      (statedKey ? filers[0] : filers.find((candidate) => this.tickersOf(candidate).length > 0));
    if (!filer) return stated;
    const company = filer.company ?? this.byCik.get(filer.cik ?? "")?.company ?? null;
    const named = { ...stated, cik: filer.cik, company };
    const tickers = this.tickersOf(filer);
    const [ticker] = tickers;
    if (statedKey || !ticker) return named;
    const doubts = [...(tickers.length > 1 ? [SEVERAL] : []), ...(looksCommon(ticker) ? [] : [NOT_COMMON])];
    return { ...named, ticker, tickers, notes: [...(stated.notes ?? []), ...doubts] };
  }
}
