// What one filing is, whether a run can use it, and what is doubtful about it.

import type { CachedFiling } from "./cache-file.js";
import { factsInPath } from "./file-names.js";
import { type Facts, isAnnual, type Stated, withFacts } from "./filing.js";
import type { FilingIndex } from "./index-table.js";
import { ownNumber } from "./items/sections.js";
import type { Outcome } from "./outcome.js";
import type { Prices } from "./prices/series.js";
import type { DataSettings } from "./settings.js";
import { targetOf } from "./targets/targets.js";

export interface Assessment {
  outcome: Outcome | null;
  unusable: string | null;
  /** Each completes "In 3 filings, …". */
  doubts: string[];
}

/** From the index's entry for it, then the row or document itself, then the file's name. */
export function identify({ stated, place }: CachedFiling, path: string, index: FilingIndex): Stated {
  const file = stated.file ?? (place === null ? path : undefined);
  const named = file ? factsInPath(file, stated.yearEnd) : {};
  const { id = null, cik = null } = named;
  return withFacts(index.complete(withFacts(stated, { id, cik }), file), named);
}

/** The split is a hash of this, so stored runs depend on it never changing. */
export function idOf({ id, cik, ticker, company, form, filingDate }: Facts, textHash: string): string {
  const owner = cik ?? ticker ?? company;
  const parts = [owner, filingDate, isAnnual(form) ? null : form, owner && filingDate ? null : textHash.slice(0, 12)];
  return id ?? parts.filter(Boolean).join("-");
}

export function assess(
  stated: Stated,
  { chars, items }: CachedFiling,
  prices: Prices | undefined,
  settings: DataSettings,
): Assessment {
  const { form, filingDate, notes = [] } = stated;
  const { forms, sections = [] } = settings;
  const found = filingDate
    ? targetOf(settings).outcomeOf({ ...stated, filingDate }, prices, settings)
    : "no filing date";
  const outcome = typeof found === "string" ? null : found;
  const absent = sections.filter((item) => !items.split(" ").some((own) => own === ownNumber(item, form)));
  const refuse = (unusable: string): Assessment => ({ outcome, unusable, doubts: notes });
  if (form && forms !== "all" && !forms.includes(form)) return refuse(`form ${form} isn't in data.forms`);
  if (chars === 0) return refuse("no text");
  if (absent.length > 0 && absent.length === sections.length) return refuse("none of the items in data.sections");
  if (typeof found === "string") return refuse(found);
  const lacking = absent.map((item) => `Item ${item} of data.sections wasn't found`);
  return { outcome, unusable: null, doubts: [...notes, ...lacking, ...(found.doubts ?? [])] };
}
