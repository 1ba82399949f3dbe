// The stored format gives every row the columns of a filing, null where it is none. General code goes through these.

/** The return that a position earns, and where its window opens. */
export interface Trade {
  return: number;
  entry: "next-close" | "as-labelled" | "before-filing";
}

/** In a line of prepared JSONL. */
export interface FilingFacts {
  cik: string | null;
  ticker: string | null;
  company: string | null;
  filingDate: string;
  /** The day on which the label became known. */
  labelDate: string;
  return: number | null;
  trade: Trade | null;
}

/** In a prediction. */
export interface FilingColumns extends Pick<FilingFacts, "cik" | "company" | "return" | "trade"> {
  filingDate: string | null;
}

export function filingColumnsOf(facts: Partial<FilingFacts>): FilingColumns {
  return {
    cik: facts.cik ?? null,
    company: facts.company ?? facts.ticker ?? null,
    filingDate: facts.filingDate ?? null,
    return: facts.return ?? null,
    trade: facts.trade ?? null,
  };
}

/** The day on which a row is asked, if it has one. */
export function dateOf({ filingDate }: { filingDate?: string | null }): string | null {
  return filingDate ?? null;
}

/** What the row is about. Rows of one subject may succeed or fail together. */
export function subjectOf({
  cik,
  company,
  ticker,
}: Partial<Pick<FilingFacts, "cik" | "company" | "ticker">>): string | undefined {
  return cik ?? company ?? ticker ?? undefined;
}

/** What a reader would call the row. */
export function titleOf({ company, id }: FilingColumns & { id: string }): string {
  return company ?? id;
}
