// Filings as documents, for `data.target: recall`.

import { compact } from "es-toolkit";
import { subjectOf } from "../../gain/filing-columns.js";
import type { Job } from "../../support/job.js";
import { dayNumber } from "../filings/dates.js";
import { readCover } from "../filings/documents/cover.js";
import { isAnnual } from "../filings/filing.js";
import { pickSections } from "../filings/items/sections.js";
import { collectionOf, type UsableFiling } from "../filings/prepare/collect.js";
import { companyName } from "../filings/prepare/prompt.js";
import { firstChars } from "../filings/prepare/truncate.js";
import { readBody } from "../filings/read/cache-file.js";
import type { DataSettings } from "../filings/settings.js";
import { surveyRecipe } from "../filings/survey-recipe.js";
import type { TaskDraft } from "../kind.js";
import type { Document } from "./document.js";
import type { Listing } from "./listing.js";
import { blocksOf } from "./read/content.js";
import { textContent } from "./read/text.js";

const DAYS_A_YEAR = 365;

/** As "Apple Inc., 10-K for fiscal 2019". A year that the filing doesn't state isn't guessed. */
function titleOf(filing: UsableFiling, text: string): string {
  const { yearEnd } = readCover(text, []);
  // An excerpt has no cover, and may first mention the year before.
  const age = yearEnd ? dayNumber(filing.filingDate) - dayNumber(yearEnd) : Infinity;
  const span = isAnnual(filing.form) ? `for fiscal ${yearEnd?.slice(0, 4)}` : `for the period ended ${yearEnd}`;
  const form = compact([filing.form ?? "annual report", age > 0 && age < DAYS_A_YEAR && span]).join(" ");
  return compact([companyName(filing), form]).join(", ");
}

async function documentOf(filing: UsableFiling, { sections, maxChars }: DataSettings): Promise<Document> {
  const body = await readBody(filing.body);
  const text = firstChars(pickSections(body, sections, filing.form), maxChars);
  const blocks = blocksOf(textContent(text).parts);
  return { id: filing.id, title: titleOf(filing, body.text), date: filing.filingDate, blocks };
}

export async function listFilings(draft: TaskDraft, job: Job): Promise<Listing> {
  const { recipe } = draft;
  // No filing is held out, so none is dropped for having the text of another.
  const data = { ...recipe.data, allowOverlap: true };
  const surveyed = await surveyRecipe({ ...draft, recipe: { ...recipe, data } }, job);
  const files = new Map(
    surveyed.filings.flatMap(({ id, path, place, dropped }) => (place || dropped ? [] : [[id, path]])),
  );
  const { examples, ...rest } = collectionOf(surveyed);
  const entries = examples.map((filing) => ({
    id: filing.id,
    date: filing.filingDate,
    version: `${filing.filingDate} ${filing.body.hash}`,
    subject: subjectOf(filing),
    file: files.get(filing.id),
    read: () => documentOf(filing, data),
  }));
  return { ...rest, entries };
}
