export const DIRECTIONS = ["up", "down"] as const;

export type Direction = (typeof DIRECTIONS)[number];

/** Annual reports. Their amendments are left out, since most only add Part III. */
export const ANNUAL_FORMS = ["10-K", "10-K405", "10-KSB", "10-KSB40", "10-KT", "10-KT405"] as const;

export const EARLY_WINDOW =
  "the return's window opens the day before the filing, so it includes a move that nobody could trade";

/** What identifies a filing, as far as it is known. */
export interface Facts {
  id: string | null;
  /** Ten digits. */
  cik: string | null;
  ticker: string | null;
  company: string | null;
  form: string | null;
  /** YYYY-MM-DD. */
  filingDate: string | null;
}

export function factsOf<Whole extends Facts>(whole: Whole): Pick<Whole, keyof Facts> {
  const { id, cik, ticker, company, form, filingDate } = whole;
  return { id, cik, ticker, company, form, filingDate };
}

/** Where an item's heading starts, where its text starts, and where that ends. */
export type Span = [heading: number, start: number, end: number];

export interface Body {
  text: string;
  items: Record<string, Span>;
  /** The text that the spans index, where a source gives the items separately from the full text. */
  itemText?: string;
  /** Items that are only a pointer (a cross-reference), with the text that each leads to. They aren't in `items`. */
  followed?: Record<string, { heading: string; text: string }>;
  /** Items that are only a pointer whose destination wasn't found. They count as missing. */
  pointers?: string[];
}

export function hasItems({ items, followed, pointers }: Body): boolean {
  return Object.keys(items).length > 0 || Boolean(followed ?? pointers);
}

export type Filer = Pick<Facts, "cik" | "company">;

/** What a file says about one filing, besides its text. */
export interface StatedFacts extends Facts {
  return?: number | undefined;
  label?: string | undefined;
  /** When EDGAR accepted it, on New York's clock, as YYYY-MM-DD HH:MM:SS. */
  acceptedAt?: string | undefined;
  /** The day on which the stated label became known. */
  labelDate?: string | undefined;
  /** The file that a table's row was made from. */
  file?: string | undefined;
  /** The end of the fiscal year, which many file names give in place of the filing date. */
  yearEnd?: string | undefined;
  /** One for each class of common stock, where there are several. */
  tickers?: string[] | undefined;
  /** The co-registrants of a joint filing. */
  filers?: Filer[] | undefined;
  /** Warnings, each completing "In 3 filings, …". */
  notes?: string[];
}

export type DatedFiling = StatedFacts & { filingDate: string };

export interface ParsedFiling {
  stated: StatedFacts;
  body: Body;
  /** Its position in a table, such as "line 3". Null for a file that is one filing. */
  place: string | null;
}

/** Fills the gaps in `facts` from `fallback`. */
export function withFacts<Known extends Facts>(facts: Known, fallback: Partial<Facts>): Known {
  const gaps = Object.entries(fallback).filter(([key]) => (facts[key as keyof Facts] ?? null) === null);
  return { ...facts, ...Object.fromEntries(gaps) };
}

export function directionOf(change: number): Direction {
  return change > 0 ? "up" : "down";
}

/** Turns 10k, 10KSB and "10-K / A" into 10-K, 10-KSB and 10-K/A. */
export function normaliseForm(spelling: string): string {
  const upper = spelling.trim().toUpperCase();
  const form = upper.replace(/^FORM\s+/, "");
  const [, kind, amended] = form.replace(/[\s_\p{Pd}]/gu, "").match(/^10([KQ](?:SB|T)?\d*)(\/?A\d*)?$/) ?? [];
  return kind ? `10-${kind}${amended ? "/A" : ""}` : form;
}

/** An unknown form is taken to be an annual report. */
export function isAnnual(form: string | null): boolean {
  return form === null || ANNUAL_FORMS.some((annual) => annual === form);
}

export function isQuarterly(form: string | null): boolean {
  return form?.startsWith("10-Q") ?? false;
}

/** A ticker's canonical spelling. Vendors write BRK.B, BRK-B, BRK/B and BRKb.N, or AAPL.US, AAPL UW Equity and NASDAQ:AAPL. */
export function tickerKey(ticker: string): string {
  return ticker
    .normalize("NFKC")
    .trim()
    .replace(/^([A-Z]{1,4})([a-c])(?=\.[A-Z]{1,2}$)/, "$1-$2")
    .toUpperCase()
    .replace(/^(NASDAQ|NYSE|NYSEARCA|AMEX|XNAS|XNYS):/, "")
    .replace(/(\.(US|OQ?|N)?|-US| U[SNWQARP]( EQUITY)?| EQUITY)$/, "")
    .replace(/[./ ]/g, "-");
}

export function parseCik(text: string): string | undefined {
  return text.match(/^(?:CIK)?\s*(\d{1,10})(?:\.0)?$/i)?.[1]?.padStart(10, "0");
}
