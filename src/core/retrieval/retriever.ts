// BM25 over statements, each of which is also found by its document's title and date, and by its section.

import { ascending, descending, quickselect } from "d3-array";
import { memoize } from "es-toolkit";
import { LRUCache } from "lru-cache";
import MiniSearch from "minisearch";
import { at } from "../../support/lists.js";
import type { Statement } from "../statements.js";
import { dateInWords, namesIn, stemOf, stemsOf, wordsOf } from "./terms.js";

export type Retrievable = Pick<Statement, "title" | "date" | "section" | "content_split">;

/** A title says whom and what time a document is about, which its sentences seldom repeat. */
const TITLE_BOOST = 3;
/** A statement with this many of a question's terms is relevant, however long the question is. */
const ENOUGH_TERMS = 3;
/** A longer message is searched by its two ends, at one of which its question stands. */
const END_CHARACTERS = 500;
/** About 100 MB. A cached term takes as much as `TERM_OVERHEAD` postings besides its own. */
const CACHED_POSTINGS = 2 ** 23;
const TERM_OVERHEAD = 64;

/** The statements that have a term in their text or their heading, and what it adds to the score of each. */
interface Postings {
  ids: Int32Array;
  scores: Float64Array;
}

function endsOf(question: string): string {
  if (question.length <= 2 * END_CHARACTERS) return question;
  return `${question.slice(0, END_CHARACTERS)} ${question.slice(-END_CHARACTERS)}`;
}

/** Headings have an index of their own, so that a word of a title costs one posting and not one for each sentence. */
export class Retriever<Item extends Retrievable = Retrievable> {
  private readonly statements: Item[] = [];
  private readonly statementsOfHeading: number[][] = [];
  private readonly headingIds = new Map<string, number>();
  private readonly stemOf = memoize(stemOf);
  private readonly texts = this.indexOf(["text"]);
  private readonly headings = this.indexOf(["title", "date", "section"]);
  /** Searching the index for a common term is slow, and such terms come up in most questions. */
  private readonly postings = new LRUCache<string, Postings>({
    maxSize: CACHED_POSTINGS,
    sizeCalculation: ({ ids }) => ids.length + TERM_OVERHEAD,
    memoMethod: (term) => this.postingsOf(term),
  });

  constructor(statements: Iterable<Item> = []) {
    for (const statement of statements) this.add(statement);
  }

  private indexOf(fields: string[]): MiniSearch {
    return new MiniSearch({
      fields,
      tokenize: wordsOf,
      processTerm: (word) => this.stemOf(word),
      // A query is one term, which is already stemmed.
      searchOptions: { tokenize: (term) => [term], processTerm: (term) => term },
    });
  }

  add(statement: Item): void {
    const { title, date, section, content_split: text } = statement;
    const id = this.statements.push(statement) - 1;
    if (this.postings.size > 0) this.postings.clear();
    this.texts.add({ id, text });
    const key = JSON.stringify([title, date, section]);
    let heading = this.headingIds.get(key);
    if (heading === undefined) {
      heading = this.statementsOfHeading.push([]) - 1;
      this.headingIds.set(key, heading);
      this.headings.add({ id: heading, title, date: dateInWords(date), section });
    }
    at(this.statementsOfHeading, heading).push(id);
  }

  private postingsOf(term: string): Postings {
    const scores = new Map<number, number>(this.texts.search(term).map(({ id, score }) => [id, score]));
    for (const heading of this.headings.search(term, { boost: { title: TITLE_BOOST } })) {
      for (const id of at(this.statementsOfHeading, heading.id)) scores.set(id, (scores.get(id) ?? 0) + heading.score);
    }
    return { ids: Int32Array.from(scores.keys()), scores: Float64Array.from(scores.values()) };
  }

  /**
   * The best `count` statements that have any of the terms, each with the number that it has. As in MiniSearch, BM25 is
   * multiplied by that number. Of two that tie, the later date wins.
   */
  private best(terms: string[], count: number): { id: number; matched: number }[] {
    const sums = new Float64Array(this.statements.length);
    const matches = new Uint16Array(this.statements.length);
    const found: number[] = [];
    for (const term of terms) {
      const { ids, scores } = this.postings.memo(term);
      for (let posting = 0; posting < ids.length; posting++) {
        const id = at(ids, posting);
        if (at(matches, id) === 0) found.push(id);
        matches[id] = at(matches, id) + 1;
        sums[id] = at(sums, id) + at(scores, posting);
      }
    }
    const scoreOf = (id: number): number => at(sums, id) * at(matches, id);
    const dateOf = (id: number): string => at(this.statements, id).date;
    const byRank = (a: number, b: number): number =>
      scoreOf(b) - scoreOf(a) || descending(dateOf(a), dateOf(b)) || ascending(a, b);
    if (count < found.length) quickselect(found, count, 0, found.length - 1, (a, b) => byRank(Number(a), Number(b)));
    return found
      .slice(0, count)
      .sort(byRank)
      .map((id) => ({ id, matched: at(matches, id) }));
  }

  /** Every statement that shares a term with the question, the best first. */
  rank(question: string): Item[] {
    return this.best(stemsOf(endsOf(question)), Infinity).map(({ id }) => at(this.statements, id));
  }

  /**
   * The best statements for a question, or none if they share only a stray word with it. One of them must have several
   * of its terms, or most of them, or a name that it gives.
   */
  search(question: string, count: number): Item[] {
    const text = endsOf(question);
    const terms = stemsOf(text);
    const best = this.best(terms, count);
    const isRelevant = best.some(
      ({ id, matched }) =>
        matched >= ENOUGH_TERMS ||
        matched > terms.length / 2 ||
        namesIn(text).some((name) => this.postings.memo(name).ids.includes(id)),
    );
    return isRelevant ? best.map(({ id }) => at(this.statements, id)) : [];
  }
}
