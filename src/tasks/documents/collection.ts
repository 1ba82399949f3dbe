// A recipe's documents, from its files or its filings, by period.

import { memoize, partition, uniqBy } from "es-toolkit";
import type { Dropped } from "../../core/manifest.js";
import type { Statement } from "../../core/statements.js";
import { ifBadInput } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { grouped } from "../../support/lists.js";
import { briefly, counted } from "../../support/words.js";
import { PERIOD_KINDS, periodOf } from "../filings/dates.js";
import type { TaskDraft } from "../kind.js";
import { capped } from "../sampling.js";
import { expandSources, sourcesWithFiles } from "../sources.js";
import type { Document } from "./document.js";
import { listFilings } from "./filings.js";
import type { Entry, Listing } from "./listing.js";
import { newsOf, type PeriodText, type WholeText } from "./news.js";
import { readDocuments, unreadableWarnings } from "./read/read-documents.js";
import { statementsOf } from "./read/statements.js";
import { type DocumentsRecipe, sectionOf } from "./settings.js";
import { takenDocuments } from "./taken.js";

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
  { problems, intake }: TaskDraft,
  job: Job,
): Promise<Listing> {
  // The questions are often kept beside the documents. If they are missing, reading them says so.
  const questionFiles = (await expandSources(questions, null, job).catch(ifBadInput)) ?? [];
  const except = [...questionFiles.map(({ path }) => path), ...(intake?.unreadPaths ?? [])];
  const sources = intake?.hasHistory ? await sourcesWithFiles(files, null, job) : files;
  const reading = await problems.catching(["documents", "files"], () => readDocuments(sources, job, except));
  if (!reading) throw problems.error();
  const { documents, unreadable } = reading;
  return {
    entries: documents.map((document) => ({
      id: document.id,
      date: document.date,
      version: digest(document),
      read: async () => document,
    })),
    dropped: unreadable.map(
      ({ path, place, fault }): Dropped => ({ id: null, filingDate: null, reason: fault, file: path, place }),
    ),
    warnings: [...unreadableWarnings(unreadable), ...vagueDateWarnings(documents, period)],
  };
}

/** Throws the recipe's problems if no document can be read. */
export async function collectDocuments(draft: TaskDraft<DocumentsRecipe>, job: Job): Promise<Collection> {
  const { recipe, problems, intake } = draft;
  const listed = await (recipe.documents ? listFiles(recipe.documents, draft, job) : listFilings(draft, job));
  const { key, period: periodKind } = sectionOf(recipe);
  // A faulty recipe is refused for its faults, and not for having no complete period.
  const { listing, byPeriod } =
    intake && !problems.any
      ? takenDocuments(listed, intake, recipe)
      : { listing: listed, byPeriod: grouped(listed.entries, ({ date }) => periodOf(date, periodKind)) };
  if (listing.entries.length === 0) {
    const path = [key, recipe.documents ? "files" : "filings"];
    problems.add(path, ["has no document that can be read.", ...listing.warnings].join("\n    "));
    throw problems.error();
  }
  const periods = [...byPeriod.keys()].sort();
  const taken = periods.flatMap((period) => byPeriod.get(period) ?? []);
  const firstVersions = new Set(uniqBy(taken, ({ id }) => id));
  const isCorrection = (entry: Entry): boolean => !firstVersions.has(entry);
  // The cap spares corrections, since the former version would stay in force.
  const entriesIn = (period: string): Entry[] => {
    const [corrections, firsts] = partition(byPeriod.get(period) ?? [], isCorrection);
    return [...corrections, ...capped(firsts, recipe.data.train, recipe.seed)];
  };
  const subjects = new Map([...firstVersions].map(({ id, subject }) => [id, subject]));
  const subjectOf = recipe.documents ? undefined : ({ document }: Statement) => subjects.get(document) ?? document;

  const readEntry = memoize(async (entry: Entry) => {
    const document = await entry.read();
    return { document, statements: statementsOf(document) };
  });

  /** It also has the corrections of the periods since `previous`, which aren't read. */
  async function wholeTextOf(period: string, previous = period): Promise<WholeText> {
    const passedOver = periods.filter((other) => other > previous && other < period);
    const entries = [...passedOver.flatMap(entriesIn).filter(isCorrection), ...entriesIn(period)];
    const read = [];
    for (const entry of new Map(entries.map((version) => [version.id, version])).values()) {
      throwIfStopped(job);
      read.push(await readEntry(entry));
    }
    return {
      documents: read.map(({ document }) => document),
      statements: read.flatMap(({ statements }) => statements),
      refused: intake?.batches.find((batch) => batch.period === period)?.refused,
    };
  }

  async function textOf(wanted: string[]): Promise<Map<string, PeriodText>> {
    const texts = new Map<string, WholeText>();
    for (const [position, period] of wanted.entries())
      texts.set(period, await wholeTextOf(period, wanted[position - 1]));
    return newsOf(texts, subjectOf);
  }

  return {
    ...listing,
    periods,
    overCap: (period) => (byPeriod.get(period)?.length ?? 0) - entriesIn(period).length,
    textOf: memoize(textOf, { getCacheKey: String }),
  };
}
