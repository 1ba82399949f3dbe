// One filing can come from two sources, under two ids or none, and must not land on both sides of the split.
import { type Facts, isAnnual, tickerKey } from "./filing.js";

export class Duplicates {
  /** For each way of knowing a filing again, whether a copy that can be used has been met. */
  private readonly met = new Map<string, boolean>();

  /** Whether this is a copy of an earlier filing. A usable copy of an unusable one is not, and takes its place. */
  isCopy({ id, cik, ticker, company, form, filingDate }: Facts, textHash: string, usable: boolean): boolean {
    const owners = [cik, ticker && tickerKey(ticker)].filter(Boolean);
    // An amendment or a quarterly report may share its day with the annual one.
    const kind = isAnnual(form) ? "" : form;
    const days = (owners.length > 0 ? owners : [company]).flatMap((owner) =>
      owner && filingDate ? `${owner} ${filingDate} ${kind}` : [],
    );
    const sameText = (days.length > 0 ? days : [`${id} ${filingDate}`]).map((day) => `${day} ${textHash.slice(0, 16)}`);
    // Two ids are two filings. Without one, the company and day are all that can tell.
    const own = [...sameText, ...(id ? [`id ${id}`, ...days.map((day) => `named ${day}`)] : days)];
    const rivals = [...sameText, ...days, ...(id ? [`id ${id}`] : days.map((day) => `named ${day}`))];
    if (rivals.some((key) => this.met.get(key) || (!usable && this.met.has(key)))) return true;
    for (const key of own) this.met.set(key, usable || (this.met.get(key) ?? false));
    return false;
  }
}
