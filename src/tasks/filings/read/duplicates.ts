// One filing can come from two sources, under two ids or none, and must not land on both sides of the split.
import { isAnnual, type StatedFacts, tickerKey } from "../filing.js";

/** A filing as one source has it. */
export interface FilingRecord {
  stated: StatedFacts;
  /** The file and the place in it, for messages. */
  where: string;
  /** Such as "html" or "table". Two renderings of one filing seldom have quite the same text. */
  rendering: string;
  hash: string;
  /** Undefined if it has no text. */
  textKey: string | undefined;
  usable: boolean;
}

/** The facts on which two records of one filing disagree. Joint filers may differ in both ticker and outcome. */
export function disagreements(first: StatedFacts, second: StatedFacts): string[] {
  if (first.cik && second.cik && first.cik !== second.cik) return [];
  const comparable = ({ ticker, form, label, labelDate, return: change }: StatedFacts) => ({
    ticker: ticker && tickerKey(ticker),
    // EDGAR lists some filings under two forms, but none that is an annual report.
    form: form && isAnnual(form),
    label,
    labelDate,
    return: change,
  });
  const earlier: Record<string, unknown> = comparable(first);
  return Object.entries(comparable(second)).flatMap(([fact, value]) =>
    value != null && (earlier[fact] ?? value) !== value ? fact : [],
  );
}

/** What keeps `copy` from being a mere repeat of `original`. */
export function differences(original: FilingRecord, copy: FilingRecord): string[] {
  const hasOtherText = original.textKey && copy.textKey && original.textKey !== copy.textKey;
  // One document is often saved under each of its company's tickers.
  const facts = copy.rendering === "table" ? disagreements(original.stated, copy.stated) : [];
  return [...(hasOtherText ? ["text"] : []), ...facts];
}

export class Deduplicator {
  /** For each deduplication key, its first usable record, or else its first. */
  private readonly byKey = new Map<string, FilingRecord>();

  /** The earlier record that `copy` duplicates. A usable record replaces an unusable one, and counts as no duplicate. */
  originalOf(copy: FilingRecord): FilingRecord | undefined {
    const { id, cik, ticker, company, form, filingDate } = copy.stated;
    const owners = [cik, ticker && tickerKey(ticker)].filter(Boolean);
    // An amendment or a quarterly report may share its day with the annual one.
    const kind = isAnnual(form) ? "" : form;
    const days = (owners.length > 0 ? owners : [company]).flatMap((owner) =>
      owner && filingDate ? `${owner} ${filingDate} ${kind}` : [],
    );
    const scopes = days.length > 0 ? days : [`${id} ${filingDate}`];
    const sameText = scopes.map((scope) => `${scope} ${copy.hash.slice(0, 16)}`);
    // Two ids are two filings. Without one, the company and day are all that can tell.
    const keys = [...sameText, ...(id ? [`id ${id}`, ...days.map((day) => `named ${day}`)] : days)];
    const rivals = [...sameText, ...days, ...(id ? [`id ${id}`] : days.map((day) => `named ${day}`))];
    const original = rivals.map((key) => this.byKey.get(key)).find((rival) => rival && (rival.usable || !copy.usable));
    if (original) return original;
    for (const key of keys) if (!this.byKey.get(key)?.usable) this.byKey.set(key, copy);
    return undefined;
  }
}
