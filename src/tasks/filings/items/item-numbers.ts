// How items are named and ordered. Both parts of a 10-Q have Items 1 to 4, so those of Part II are II-1 to II-4.
import { isQuarterly } from "../filing.js";

export const PART_II = "II-";
const IN_BOTH_PARTS = /^[1-4]$/;

/** Form 10-K's item numbers mapped to Form 10-KSB's. The 10-KSB has no equivalent of the other items from 6 on. */
const ON_SMALL_BUSINESS_FORM: Record<string, string> = {
  ...{ "7": "6", "8": "7", "9": "8", "9A": "8A", "9B": "8B" },
  ...{ "10": "9", "11": "10", "12": "11", "13": "12", "14": "14", "15": "13" },
};
/** Form 10-K's item numbers mapped to Form 10-Q's, except for numbers that the 10-Q uses itself. */
const ON_QUARTERLY_FORM: Record<string, string> = { "7": "2", "7A": "3", "8": "1", "9A": "4", "9B": "5", "15": "6" };

export function itemRank(item: string): number {
  if (item.startsWith(PART_II)) return 1000 + itemRank(item.slice(PART_II.length));
  return Number.parseInt(item, 10) * 10 + " ABCD".indexOf(item.replace(/\d+/, "") || " ");
}

/** `part` is I, II, 1 or 2, in any case. It enters the name only where the number alone could be of either part. */
export function itemName(part: string | undefined, number: string): string {
  return (/^(II|2)$/i.test(part ?? "") && IN_BOTH_PARTS.test(number) ? PART_II : "") + number.toUpperCase();
}

/** Drops the prefix "II-" where the number alone is unambiguous: II-1A is 1A, but II-2 stays. */
export function canonicalItem(marked: string): string {
  return marked.startsWith(PART_II) ? itemName("II", marked.slice(PART_II.length)) : marked;
}

export function inItemOrder(items: string[], form: string | null): string[] {
  const hasParts = isQuarterly(form) || items.some((item) => item.startsWith(PART_II));
  const rank = (item: string): number => itemRank(hasParts && /^(1A|5|6)$/.test(item) ? PART_II + item : item);
  return items.toSorted((a, b) => rank(a) - rank(b));
}

/** The number that `form` gives to the item that `data.sections` calls `item`. */
export function itemNumberOf(item: string, form: string | null): string | undefined {
  if (isQuarterly(form)) return ON_QUARTERLY_FORM[item] ?? item;
  return form?.startsWith("10-KSB") && itemRank(item) >= itemRank("6") ? ON_SMALL_BUSINESS_FORM[item] : item;
}
