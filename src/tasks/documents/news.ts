// What each period adds to the statements of those before it, and what its corrected documents take away.

import { mapValues, uniq } from "es-toolkit";
import type { Outdated } from "../../core/manifest.js";
import type { Statement } from "../../core/statements.js";
import { at, grouped } from "../../support/lists.js";
import type { Document } from "./document.js";
import { withoutRepeats } from "./read/repeats.js";
import { passagesOf } from "./read/statements.js";

export interface PeriodText {
  documents: Document[];
  /** Those that don't repeat an earlier one. */
  statements: Statement[];
  /** The earlier statements and passages that its corrected documents replace. */
  outdates: Outdated;
}

export type WholeText = Omit<PeriodText, "outdates">;

/** A statement under another title or date is recited differently, so it is another. */
function keyOf({ id, title, date }: Statement): string {
  return JSON.stringify([id, title, date]);
}

/** A period that has an earlier document again begins a run of periods, within which statements are only added. */
function runsOf(texts: Map<string, WholeText>): string[][] {
  const runs: string[][] = [];
  const seen = new Set<string>();
  for (const [period, { documents }] of texts) {
    if (runs.length === 0 || documents.some(({ id }) => seen.has(id))) runs.push([]);
    runs.at(-1)?.push(period);
    for (const { id } of documents) seen.add(id);
  }
  return runs;
}

/** The passages of each corrected document's former version, by the period that has them. */
function formerPassages(period: string, texts: Map<string, WholeText>): { period: string; id: string }[] {
  const unfound = new Set(texts.get(period)?.documents.map(({ id }) => id));
  const latestFirst = [...texts].filter(([other]) => other < period).reverse();
  return latestFirst.flatMap(([earlier, { documents }]) =>
    documents
      .filter(({ id }) => unfound.delete(id))
      .flatMap((document) => passagesOf(document).map(({ id }) => ({ period: earlier, id }))),
  );
}

/** `texts` are in the order of reading. No period's result depends on those after it. */
export function newsOf(
  texts: Map<string, WholeText>,
  subjectOf: ((statement: Statement) => string) | undefined,
): Map<string, PeriodText> {
  const news = new Map<string, PeriodText>();
  /** Every statement of the documents' latest versions, repeats included, with the period that brought it. */
  let standing = new Map<Statement, string>();
  /** Those of them that some period has as news. */
  const learned = new Map<string, { period: string; id: string }>();
  for (const periods of runsOf(texts)) {
    const first = at(periods, 0);
    const { documents = [], statements = [] } = texts.get(first) ?? {};
    const corrected = new Set(documents.map(({ id }) => id));
    const restated = new Set(statements.map(keyOf));
    const withdrawn = [...standing.keys()].filter((old) => corrected.has(old.document) && !restated.has(keyOf(old)));
    const outdated = withdrawn.flatMap((statement) => learned.get(keyOf(statement)) ?? []);
    for (const statement of withdrawn) {
      standing.delete(statement);
      learned.delete(keyOf(statement));
    }

    // What only repeated a withdrawn statement is news from now on.
    standing = new Map([...standing.keys()].map((statement) => [statement, first]));
    const known = new Set([...standing.keys()].map(keyOf));
    for (const period of periods) {
      for (const statement of texts.get(period)?.statements ?? [])
        if (!known.has(keyOf(statement))) standing.set(statement, period);
    }
    const fresh = withoutRepeats(standing.keys(), subjectOf).filter((statement) => !learned.has(keyOf(statement)));
    const byPeriod = grouped(fresh, (statement) => standing.get(statement));
    for (const period of periods) {
      const added = byPeriod.get(period) ?? [];
      for (const statement of added) learned.set(keyOf(statement), { period, id: statement.id });
      const rows = period === first ? [...outdated, ...formerPassages(first, texts)] : [];
      const byHolder = Object.fromEntries(grouped(rows, (row) => row.period));
      const outdates = mapValues(byHolder, (held) => uniq(held.map(({ id }) => id)));
      news.set(period, { documents: texts.get(period)?.documents ?? [], statements: added, outdates });
    }
  }
  return news;
}
