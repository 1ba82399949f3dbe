// Identifies one filing, and decides whether a run can use it and what to warn of.

import { type Facts, isAnnual, type StatedFacts, withFacts } from "../filing.js";
import { itemNumberOf } from "../items/item-numbers.js";
import type { PriceOutcome } from "../outcome.js";
import type { Prices } from "../prices/security-master.js";
import type { DataSettings } from "../settings.js";
import { targetOf } from "../targets.js";
import type { CachedFiling } from "./cache-file.js";
import type { FilingIndex } from "./filing-index.js";
import { factsInPath } from "./path-facts.js";
import { withoutPlaceholder } from "./tickers.js";

/** The MD&A, whose absence gets a warning even where no items are asked for. */
const DISCUSSION = "7";
const ONLY_POINTS =
  "only points elsewhere, to text that wasn't found, and counts as missing. A complete submission text file has the exhibits too";

interface Assessment {
  outcome: PriceOutcome | null;
  unusable: string | null;
  /** Each completes "In 3 filings, …". */
  doubts: string[];
}

/** Facts come first from the filing's entry in the index, then from the row or document, then from the file's name. */
export function identify(entry: CachedFiling, path: string, index: FilingIndex, prices?: Prices): StatedFacts {
  const { stated, place } = entry;
  const file = stated.file ?? (place === null ? path : undefined);
  const named = file ? factsInPath(file, stated.yearEnd) : {};
  const { id = null, cik = null } = named;
  const known = withFacts(index.complete(withFacts(withoutPlaceholder(stated, prices), { id, cik }), file), named);
  // Of several classes of stock, the prices often have only one.
  const priced = known.tickers?.includes(known.ticker ?? "") && known.tickers.find((ticker) => prices?.has(ticker));
  return priced ? { ...known, ticker: priced } : known;
}

/** The train/test split hashes this id, so stored runs depend on it never changing. */
export function idOf({ id, cik, ticker, company, form, filingDate }: Facts, textHash: string): string {
  const owner = cik ?? ticker ?? company;
  const parts = [owner, filingDate, isAnnual(form) ? null : form, owner && filingDate ? null : textHash.slice(0, 12)];
  return id ?? parts.filter(Boolean).join("-");
}

export function assess(
  stated: StatedFacts,
  { chars, items, pointers = [] }: CachedFiling,
  prices: Prices | undefined,
  settings: DataSettings,
): Assessment {
  const { form, filingDate, notes = [] } = stated;
  const { forms, sections = [] } = settings;
  const target = targetOf(settings);
  const result = filingDate ? target.outcomeOf({ ...stated, filingDate }, prices, settings) : "no filing date";
  const outcome = typeof result === "string" ? null : result;
  const absent = sections.filter((item) => !items.split(" ").some((present) => present === itemNumberOf(item, form)));
  const onlyPoints = (item: string): boolean => pointers.includes(itemNumberOf(item, form) ?? "");
  const pointing = (sections.length > 0 ? sections : [DISCUSSION])
    .filter(onlyPoints)
    .map((item) => `Item ${itemNumberOf(item, form)} ${ONLY_POINTS}`);
  const refuse = (unusable: string): Assessment => ({ outcome, unusable, doubts: [...notes, ...pointing] });
  if (form && forms !== "all" && !forms.includes(form)) return refuse(`form ${form} isn't in data.forms`);
  if (chars === 0) return refuse("no text");
  if (absent.length > 0 && absent.length === sections.length) return refuse("none of the items in data.sections");
  if (typeof result === "string") return refuse(result);
  const lacking = absent
    .filter((item) => !onlyPoints(item))
    .map((item) => `Item ${item} of data.sections wasn't found`);
  return { outcome, unusable: null, doubts: [...notes, ...pointing, ...lacking, ...(result.doubts ?? [])] };
}
