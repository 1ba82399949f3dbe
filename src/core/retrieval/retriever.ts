// BM25 over statements, each of which is also found by its document's title and date, and by its section.

import { ascending, descending } from "d3-array";
import { memoize, uniq } from "es-toolkit";
import MiniSearch, { type SearchResult } from "minisearch";
import { at } from "../../support/lists.js";
import type { Statement } from "../statements.js";
import { dateInWords, namesIn, termOf, termsOf, wordsOf } from "./terms.js";

export type Retrievable = Pick<Statement, "title" | "date" | "section" | "content_split">;

/** A title says whom and what time a document is about, which its sentences seldom repeat. */
const TITLE_BOOST = 3;
/** A statement with this many of a question's terms is relevant, however long the question is. */
const ENOUGH_TERMS = 3;
/** A longer message is searched by its two ends, at one of which its question stands. */
const END_CHARACTERS = 500;

interface Match {
  score: number;
  terms: string[];
}

interface Hit extends Match {
  /** The statement's position. */
  id: number;
}

const NO_MATCH: Match = { score: 0, terms: [] };

/** MiniSearch multiplies BM25 by the number of matched terms. That is undone here, and done once for both indexes. */
function matchOf({ score, queryTerms }: SearchResult): Match {
  return { score: score / queryTerms.length, terms: queryTerms };
}

function endsOf(question: string): string {
  if (question.length <= 2 * END_CHARACTERS) return question;
  return `${question.slice(0, END_CHARACTERS)} ${question.slice(-END_CHARACTERS)}`;
}

/** Headings have an index of their own, so that a word of a title costs one posting and not one for each sentence. */
export class Retriever<Item extends Retrievable = Retrievable> {
  private readonly statements: Item[] = [];
  private readonly headingOfStatement: number[] = [];
  private readonly statementsOfHeading: number[][] = [];
  private readonly headingIds = new Map<string, number>();
  private readonly termOf = memoize(termOf);
  private readonly texts = this.indexOf(["text"]);
  private readonly headings = this.indexOf(["title", "date", "section"]);

  constructor(statements: Iterable<Item> = []) {
    for (const statement of statements) this.add(statement);
  }

  private indexOf(fields: string[]): MiniSearch {
    return new MiniSearch({
      fields,
      tokenize: wordsOf,
      processTerm: (word) => this.termOf(word),
      // A query is given as its terms.
      searchOptions: { tokenize: (query) => query.split(" "), processTerm: (term) => term },
    });
  }

  add(statement: Item): void {
    const { title, date, section, content_split: text } = statement;
    const id = this.statements.push(statement) - 1;
    this.texts.add({ id, text });
    const key = JSON.stringify([title, date, section]);
    let heading = this.headingIds.get(key);
    if (heading === undefined) {
      heading = this.statementsOfHeading.push([]) - 1;
      this.headingIds.set(key, heading);
      this.headings.add({ id: heading, title, date: dateInWords(date), section });
    }
    this.headingOfStatement.push(heading);
    at(this.statementsOfHeading, heading).push(id);
  }

  /** The best `count` of the statements that have any of the terms. Of two that tie, the later date wins. */
  private hits(terms: string[], count: number): Hit[] {
    const query = terms.join(" ");
    const headingResults = this.headings.search(query, { boost: { title: TITLE_BOOST } });
    const inHeading = new Map(headingResults.map((result): [number, Match] => [result.id, matchOf(result)]));
    const inText = new Map(this.texts.search(query).map((result): [number, Match] => [result.id, matchOf(result)]));
    for (const heading of inHeading.keys()) {
      for (const id of at(this.statementsOfHeading, heading).slice(0, count))
        inText.set(id, inText.get(id) ?? NO_MATCH);
    }
    const hits = [...inText].map(([id, text]): Hit => {
      const heading = inHeading.get(at(this.headingOfStatement, id)) ?? NO_MATCH;
      const matched = uniq([...text.terms, ...heading.terms]);
      return { id, terms: matched, score: (text.score + heading.score) * matched.length };
    });
    const dateOf = ({ id }: Hit): string => at(this.statements, id).date;
    return hits
      .sort((a, b) => b.score - a.score || descending(dateOf(a), dateOf(b)) || ascending(a.id, b.id))
      .slice(0, count);
  }

  /** Every statement that shares a term with the question, the best first. */
  rank(question: string): Item[] {
    return this.hits(termsOf(endsOf(question)), Infinity).map(({ id }) => at(this.statements, id));
  }

  /**
   * The best statements for a question, or none if they share only a stray word with it. One of them must have a name
   * that the question gives, or most of its terms, or several.
   */
  search(question: string, count: number): Item[] {
    const text = endsOf(question);
    const terms = termsOf(text);
    const names = namesIn(text);
    const isRelevant = ({ terms: matched }: Hit): boolean =>
      matched.length >= ENOUGH_TERMS ||
      matched.length > terms.length / 2 ||
      matched.some((term) => names.includes(term));
    const hits = this.hits(terms, count);
    return hits.some(isRelevant) ? hits.map(({ id }) => at(this.statements, id)) : [];
  }
}
