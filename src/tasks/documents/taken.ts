// The documents and the user's questions of a growing chain, as its periods took them.

import { pick } from "es-toolkit";
import { type Batch, type Item, isNew } from "../../store/run/intake.js";
import { grouped } from "../../support/lists.js";
import type { Intake } from "../intake/intake.js";
import type { Entry, Listing } from "./listing.js";
import type { Question } from "./question.js";
import { type DocumentsRecipe, sectionOf } from "./settings.js";

type Facts = Pick<Entry, "subject" | "file">;

function itemOf({ id, date, version, subject, file, read }: Entry): Item<Facts> {
  return { id, date, version, facts: { subject, file }, text: async () => JSON.stringify(await read()) };
}

function entryOf({ id, date, version, facts, text }: Item<Facts>): Entry {
  return { id, date, version, ...facts, read: async () => JSON.parse(await text()) };
}

/** Its `entries` also have those that are waiting, so that a question may name them. */
export function takenDocuments(
  listing: Listing,
  intake: Intake,
  recipe: DocumentsRecipe,
): { listing: Listing; byPeriod: Map<string, Entry[]> } {
  const { batches, waiting, warnings } = intake.take({
    items: listing.entries.map(itemOf),
    periodKind: sectionOf(recipe).period,
    settings: recipe.documents ? "documents" : pick(recipe.data, ["target", "forms", "sections", "maxChars"]),
    noun: "document",
  });
  const latest = new Map([...batches.flatMap(({ items }) => items), ...waiting].map((item) => [item.id, item]));
  return {
    listing: { ...listing, entries: [...latest.values()].map(entryOf), warnings: [...listing.warnings, ...warnings] },
    byPeriod: new Map(batches.map(({ period, items }) => [period, items.map(entryOf)])),
  };
}

function keyOf({ document, question, answer }: Question): string {
  return JSON.stringify([document, question, answer]);
}

/**
 * The user's questions for each period, as they are now and as they were when it was taken, which this notes in each new
 * batch. A question stays with its period. One that is new, or has a new answer, goes with its document's latest version.
 */
export function takenQuestions(batches: Batch[], questions: Question[]) {
  const recordedIn = (batch: Batch) => (batch.questions ?? []) as Question[];
  const homes = new Map(batches.flatMap((batch) => recordedIn(batch).map((asked) => [keyOf(asked), batch.period])));
  const latest = new Map(batches.flatMap(({ period, items }) => items.map(({ id }) => [id, period])));
  const byPeriod = grouped(questions, (asked) => homes.get(keyOf(asked)) ?? latest.get(asked.document));
  const stillAsked = new Set(questions.map(({ document }) => document));
  const entries = batches.map((batch) => {
    const current = byPeriod.get(batch.period) ?? [];
    if (isNew(batch)) batch.questions = current;
    const recorded = recordedIn(batch);
    // A document's questions may be cleared away with it.
    const cleared = recorded.filter(({ document }) => !stillAsked.has(document));
    return [batch.period, { current: [...current, ...cleared], recorded }] as const;
  });
  return new Map(entries);
}
