// Earlier documents that a state keeps, and which of them a row may have: those on its subject, and from before its day.

import { ascending, group } from "d3-array";
import type { FastWeightStart } from "../engines/contract.js";
import { dateOf, type FilingFacts, subjectOf } from "../gain/filing-columns.js";
import type { ChatTokenizer } from "./chat/tokenizer.js";
import type { KeptDocument, Memory } from "./memory.js";

export type Placed = Pick<KeptDocument, "subject" | "date">;

export function placeOf(row: Partial<FilingFacts>): Placed | undefined {
  const [subject, date] = [subjectOf(row), dateOf(row)];
  return subject && date ? { subject, date } : undefined;
}

/** Oldest first. A document of the same day might have come later, so it doesn't count. */
export function earlierThan<Own extends Placed>(row: Partial<FilingFacts>, documents: Own[] = []): Own[] {
  const place = placeOf(row);
  return documents
    .filter(({ subject, date }) => subject === place?.subject && date < place.date)
    .sort((a, b) => ascending(a.date, b.date));
}

/** The latest `each` on every subject. */
export function latestOf(documents: KeptDocument[], each: number): KeptDocument[] {
  const distinct = [...new Map(documents.map((own) => [own.id, own])).values()];
  const inOrder = distinct.sort((a, b) => ascending(a.date, b.date) || ascending(a.id, b.id));
  return [...group(inOrder, ({ subject }) => subject).values()].flatMap((own) => own.slice(-each));
}

/** What the row's fast weights start from. */
export async function leadOf(
  row: Partial<FilingFacts>,
  { readings, readUntil }: Memory,
  tokenizer: ChatTokenizer,
): Promise<FastWeightStart> {
  const earlier = await Promise.all(
    earlierThan(row, readings).map(async ({ text }) => Int32Array.from(await tokenizer.encode(text))),
  );
  const date = dateOf(row);
  return { ...(earlier.length > 0 && { earlier }), ...(readUntil && date && date <= readUntil && { fresh: true }) };
}

/** The tokens that go before a text, in its prompt. */
export async function recalledBefore(
  row: Partial<FilingFacts>,
  { documents }: Memory,
  tokenizer: ChatTokenizer,
): Promise<number[]> {
  const texts = earlierThan(row, documents).map(({ text }) => `${text}\n\n`);
  return texts.length > 0 ? tokenizer.encode(texts.join("")) : [];
}

export function hasEarlierDocuments({ documents, readings, readUntil }: Memory): boolean {
  return Boolean(documents ?? readings ?? readUntil);
}
