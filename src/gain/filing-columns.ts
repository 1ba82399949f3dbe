// The stored format gives every row the columns of a filing, which are null in other rows. General code reads them
// through the functions here.

/** The return that a position earns, and where its window opens. */
export interface Trade {
  return: number;
  entry: "next-close" | "as-labelled" | "before-filing";
}

/** A filing's fields in a line of prepared JSONL. */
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

/** A filing's fields in a prediction. */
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
export function subjectOf(row: Partial<FilingColumns & Pick<FilingFacts, "ticker">>): string | undefined {
  return row.cik ?? row.company ?? row.ticker ?? undefined;
}

/** What a reader would call the row. */
export function titleOf({ company, id }: FilingColumns & { id: string }): string {
  return company ?? id;
}
