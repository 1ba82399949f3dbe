// The security master: every security that has prices, and which of them a ticker meant on a given day.
import { dayNumber } from "../dates.js";
import { tickerKey } from "../filing.js";
import { LONGEST_GAP_DAYS, Series } from "./series.js";

interface Listing {
  series: Series;
  first: number;
  last: number;
  /** Whether the company's share classes, or its listings abroad, may share the ticker. */
  isLoose: boolean;
}

export interface PriceMatch {
  series: Series;
  /** Each completes "In 3 filings, …". */
  doubts: string[];
}

const SHARED = "several securities with its ticker (add the class, as in BRK.B, or keep one in the prices)";
const RENAMED = "its ticker was no security's on the filing date, so the one that had it at another time is used";
const REUSED = "its ticker later passed to another security that traded then too. The one that had it then is used";

export class Prices {
  /** By a vendor's permanent identifier, such as "PERMNO 14593", or else by `tickerKey`. */
  readonly securities = new Map<string, Series>();
  private readonly listings = new Map<string, Map<string, Listing>>();

  security(id: string): Series {
    const series = this.securities.get(id) ?? new Series();
    this.securities.set(id, series);
    return series;
  }

  /** Records that a security went by a name on a day. `name` is a `tickerKey`, or "CIK" and ten digits. */
  list(name: string, id: string, day: number, isLoose: boolean): void {
    const byId = this.listings.get(name) ?? new Map<string, Listing>();
    const listing = byId.get(id) ?? { series: this.security(id), first: day, last: day, isLoose };
    this.listings.set(name, byId.set(id, listing));
    listing.first = Math.min(listing.first, day);
    listing.last = Math.max(listing.last, day);
    listing.isLoose &&= isLoose;
  }

  has(ticker: string): boolean {
    return this.listings.has(tickerKey(ticker));
  }

  private named(name: string, date: string): PriceMatch | string | undefined {
    const listings = [...(this.listings.get(name)?.values() ?? [])];
    const day = dayNumber(date);
    const trading = listings.filter(({ series }) => series.onOrAfter(date));
    const holding = trading.filter(({ first, last }) => first <= day && day <= last);
    const soon = trading.filter(({ first, last }) => first - LONGEST_GAP_DAYS <= day && day <= last);
    const candidates = [holding, soon, trading, listings.slice(0, 1)].find((tier) => tier.length > 0) ?? [];
    const exact = candidates.filter(({ isLoose }) => !isLoose);
    const [chosen, rival] = exact.length > 0 ? exact : candidates;
    if (!chosen || rival) return chosen && SHARED;
    // The SEC's lists give today's tickers, and CRSP those of the time.
    const isReused = trading.some(({ first }) => first > chosen.last);
    return { series: chosen.series, doubts: candidates === trading ? [RENAMED] : isReused ? [REUSED] : [] };
  }

  /** A string is the reason why there is no match. If the ticker has none, the CIK is tried. */
  find(ticker: string | null, date: string, cik: string | null = null): PriceMatch | string {
    const match = (ticker ? this.named(tickerKey(ticker), date) : undefined) ?? this.named(`CIK ${cik}`, date);
    return match ?? (ticker ? "no prices for its ticker" : "no ticker");
  }
}
