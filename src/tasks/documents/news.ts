// What each period adds to the statements of those before it, and what its corrected documents take away.

import { mapValues, uniq } from "es-toolkit";
import type { Outdated } from "../../core/manifest.js";
import type { Statement } from "../../core/statements.js";
import { at, grouped } from "../../support/lists.js";
import type { Document } from "./document.js";
import { withoutRepeats } from "./read/repeats.js";
import { passagesOf, statementsOf } from "./read/statements.js";

export interface PeriodText {
  documents: Document[];
  /** Those that don't repeat an earlier one. */
  statements: Statement[];
  /** The earlier statements and passages that its corrected documents replace. */
  outdates: Outdated;
}

export interface WholeText extends Omit<PeriodText, "outdates"> {
  /** The earlier periods that were known to be refused when this one was taken. */
  refused?: string[] | undefined;
}

interface RestoredText extends WholeText {
  /** The ids of the earlier documents that only refused periods have had. */
  unlearned: string[];
}

/** A statement under another title or date is recited differently, so it is another. */
function keyOf({ id, title, date }: Statement): string {
  return JSON.stringify([id, title, date]);
}

/** Undoes the corrections of refused periods: the next period has those documents again, as they were before. */
function withFormerVersions(texts: Map<string, WholeText>): Map<string, RestoredText> {
  const restoredTexts = new Map<string, RestoredText>();
  const versions: { period: string; document: Document }[] = [];
  for (const [period, { documents, statements, refused = [] }] of texts) {
    const isRefused = (version: { period: string }): boolean => refused.includes(version.period);
    const taken = new Set(documents.map(({ id }) => id));
    const restored: Document[] = [];
    const unlearned: string[] = [];
    for (const [id, history] of grouped(versions, ({ document }) => document.id)) {
      if (taken.has(id) || !isRefused(at(history, history.length - 1))) continue;
      const former = history.findLast((version) => !isRefused(version));
      if (former) restored.push(former.document);
      else unlearned.push(id);
    }
    const text = {
      documents: [...restored, ...documents],
      statements: [...restored.flatMap(statementsOf), ...statements],
    };
    restoredTexts.set(period, { ...text, refused, unlearned });
    for (const document of text.documents) versions.push({ period, document });
  }
  return restoredTexts;
}

/** Within a run of periods, statements are only added. One begins with a correction, or with word of a refusal. */
function runsOf(texts: Map<string, WholeText>): string[][] {
  const runs: string[][] = [];
  const seen = new Set<string>();
  const knownRefusals = new Set<string>();
  for (const [period, { documents, refused = [] }] of texts) {
    const hasCorrection = documents.some(({ id }) => seen.has(id));
    const hasNewRefusal = refused.some((earlier) => !knownRefusals.has(earlier));
    if (runs.length === 0 || hasCorrection || hasNewRefusal) runs.push([]);
    for (const earlier of refused) knownRefusals.add(earlier);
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

/** `wholeTexts` are in the order of reading. No period's result depends on those after it. */
export function newsOf(
  wholeTexts: Map<string, WholeText>,
  subjectOf: ((statement: Statement) => string) | undefined,
): Map<string, PeriodText> {
  const texts = withFormerVersions(wholeTexts);
  const news = new Map<string, PeriodText>();
  /** Every statement of the documents' latest versions, repeats included, with the period that brought it. */
  let standing = new Map<Statement, string>();
  /** Those of them that some period has as news. */
  const learned = new Map<string, { period: string; id: string }>();
  for (const periods of runsOf(texts)) {
    const first = at(periods, 0);
    const { documents = [], statements = [], refused = [], unlearned = [] } = texts.get(first) ?? {};
    const corrected = new Set(documents.map(({ id }) => id));
    const restated = new Set(statements.map(keyOf));
    const withdrawn = [...standing.keys()].filter((old) => corrected.has(old.document) && !restated.has(keyOf(old)));
    const outdated = withdrawn.flatMap((statement) => learned.get(keyOf(statement)) ?? []);
    for (const statement of withdrawn) {
      standing.delete(statement);
      learned.delete(keyOf(statement));
    }

    const neverLearned = new Set(unlearned);
    for (const statement of standing.keys()) if (neverLearned.has(statement.document)) standing.delete(statement);
    for (const [key, { period }] of learned) if (refused.includes(period)) learned.delete(key);

    // What only repeated a withdrawn or refused statement is news from now on.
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
