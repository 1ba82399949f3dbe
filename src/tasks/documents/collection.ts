// A recipe's documents, from its files or its filings, by period.

import { memoize } from "es-toolkit";
import type { Dropped } from "../../core/manifest.js";
import type { Statement } from "../../core/statements.js";
import { ifBadInput } from "../../support/errors.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { grouped } from "../../support/lists.js";
import { briefly, counted } from "../../support/words.js";
import { PERIOD_KINDS, periodOf } from "../filings/dates.js";
import type { TaskDraft } from "../kind.js";
import { capped } from "../sampling.js";
import { expandSources } from "../sources.js";
import type { Document } from "./document.js";
import { listFilings } from "./filings.js";
import type { Listing } from "./listing.js";
import { readDocuments, unreadableWarnings } from "./read/read-documents.js";
import { withoutRepeats } from "./read/repeats.js";
import { statementsOf } from "./read/statements.js";
import { type DocumentsRecipe, sectionOf } from "./settings.js";

export interface PeriodText {
  documents: Document[];
  /** Those that don't repeat an earlier one. */
  statements: Statement[];
}

export interface Collection extends Listing {
  /** The periods that have documents, in order. */
  periods: string[];
  /** How many of a period's documents `data.train` leaves out. */
  overCap(period: string): number;
  /** The text of these periods, as it is read in this order. */
  textOf(periods: string[]): Promise<Map<string, PeriodText>>;
}

/** A document of which only the year is known would pass for January's. */
function vagueDateWarnings(documents: Document[], period: (typeof PERIOD_KINDS)[number]): string[] {
  const vague = documents.filter(
    ({ datedTo }) => datedTo && PERIOD_KINDS.indexOf(datedTo) < PERIOD_KINDS.indexOf(period),
  );
  if (vague.length === 0) return [];
  const names = briefly(vague.map(({ id }) => id));
  return [
    `The ${period} of ${counted(vague.length, "document")} isn't known, so the first possible one is taken: ${names}.`,
  ];
}

async function listFiles(
  { files, period, questions }: NonNullable<DocumentsRecipe["documents"]>,
  { problems }: TaskDraft,
  job: Job,
): Promise<Listing> {
  // The questions are often kept beside the documents. If they are missing, reading them says so.
  const questionFiles = (await expandSources(questions, null, job).catch(ifBadInput)) ?? [];
  const except = questionFiles.map(({ path }) => path);
  const reading = await problems.catching(["documents", "files"], () => readDocuments(files, job, except));
  if (!reading) throw problems.error();
  const { documents, unreadable } = reading;
  return {
    entries: documents.map((document) => ({ id: document.id, date: document.date, read: async () => document })),
    dropped: unreadable.map(
      ({ path, place, fault }): Dropped => ({ id: null, filingDate: null, reason: fault, file: path, place }),
    ),
    warnings: [...unreadableWarnings(unreadable), ...vagueDateWarnings(documents, period)],
  };
}

/** Throws the recipe's problems if no document can be read. */
export async function collectDocuments(draft: TaskDraft<DocumentsRecipe>, job: Job): Promise<Collection> {
  const { recipe, problems } = draft;
  const listing = await (recipe.documents ? listFiles(recipe.documents, draft, job) : listFilings(draft, job));
  const { key, period: periodKind } = sectionOf(recipe);
  if (listing.entries.length === 0) {
    const path = [key, recipe.documents ? "files" : "filings"];
    problems.add(path, ["has no document that can be read.", ...listing.warnings].join("\n    "));
    throw problems.error();
  }
  const byPeriod = grouped(listing.entries, ({ date }) => periodOf(date, periodKind));
  const entriesIn = (period: string) => capped(byPeriod.get(period) ?? [], recipe.data.train, recipe.seed);
  const subjects = new Map(listing.entries.map(({ id, subject }) => [id, subject]));
  const subjectOf = recipe.documents ? undefined : ({ document }: Statement) => subjects.get(document) ?? document;

  const wholeTextOf = memoize(async (period: string): Promise<PeriodText> => {
    const documents: Document[] = [];
    const statements: Statement[][] = [];
    for (const entry of entriesIn(period)) {
      throwIfStopped(job);
      const document = await entry.read();
      documents.push(document);
      statements.push(statementsOf(document));
    }
    return { documents, statements: statements.flat() };
  });

  async function textOf(periods: string[]): Promise<Map<string, PeriodText>> {
    const texts = new Map<string, PeriodText>();
    for (const period of periods) texts.set(period, await wholeTextOf(period));
    const inOrder = [...texts.values()].flatMap(({ statements }) => statements);
    const fresh = grouped(withoutRepeats(inOrder, subjectOf), ({ date }) => periodOf(date, periodKind));
    return new Map(
      [...texts].map(([period, { documents }]) => [period, { documents, statements: fresh.get(period) ?? [] }]),
    );
  }

  return {
    ...listing,
    periods: [...byPeriod.keys()].sort(),
    overCap: (period) => (byPeriod.get(period)?.length ?? 0) - entriesIn(period).length,
    textOf: memoize(textOf, { getCacheKey: String }),
  };
}
