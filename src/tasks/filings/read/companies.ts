// The tickers that an index gives each CIK, and which of them a filing gets.
import { type Filer, type Stated, tickerKey } from "../filing.js";
import { commonFirst, looksCommon, MOST_TICKERS } from "./tickers.js";

const SEVERAL = "data.index has several tickers that may be its common stock, and the first with prices is used";
const NOT_COMMON = "data.index has only a ticker that looks like that of a preferred stock, a warrant or a unit";

export class Companies {
  private readonly byCik = new Map<string, { company: string | null; tickers: string[] }>();

  add({ cik, company, ticker }: Stated): void {
    if (!cik || !ticker) return;
    const known = this.byCik.get(cik) ?? { company, tickers: [] };
    this.byCik.set(cik, known);
    if (known.tickers.length < MOST_TICKERS && !known.tickers.includes(ticker)) known.tickers.push(ticker);
  }

  private tickersOf({ cik }: Filer): string[] {
    return commonFirst(this.byCik.get(cik ?? "")?.tickers ?? []);
  }

  /** Fills gaps only. A joint filing becomes that of the filer whose stock is listed. */
  complete(stated: Stated): Stated {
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
