// Whether what a reply states is in the documents. The rule compares words and figures, and not meaning.

import { bisectLeft } from "d3-array";
import { memoize, partition, sortBy, uniq } from "es-toolkit";
import { stemmer } from "stemmer";
import { isStopWord } from "../../core/retrieval/terms.js";
import { namingOf, type Statement } from "../../core/statements.js";
import type { Claims } from "../../gain/prediction.js";
import { sentencesOf } from "../documents/read/sentences.js";
import { termsOf } from "./terms.js";

/** The share of a claim's words that one statement must have. */
const SUPPORTED_FROM = 0.9;

const NEGATION = "not";
/** "t" is what is left of "n't". */
const NEGATIONS = new Set([NEGATION, "no", "never", "cannot", "t"]);

const LIST_MARK = /^\s*(?:[-*•#]+|\d{1,2}[.)])\s+/;
const REFUSAL = new RegExp(
  [
    String.raw`\bI(?:'m| am|'ve| have| do| did| can| could)? ?(?:n't|'t|not\b|no\b|never\b|unable|unsure|sorry|afraid|apologi[sz]e)`,
    String.raw`^\W*(?:sorry|unknown|not sure|no idea|as an AI|please)\b`,
    String.raw`\b(?:documents?|texts?|passages?|context) (?:\w+ )?(?:do|does|did) ?(?:n't|not) (?:say|mention|state|specify|contain|provide)`,
  ].join("|"),
  "i",
);
const CONTRAST = /[,;]? (?:but|however|though)\b,?|;/i;

/** How a reply may cite a document: after its sentence, as in "(Minutes, January 2020)". */
const TRAILING_HEADING = /^\([^()]* \d{4}\)$/;

/** A trailing heading stays with its sentence, since apart each could be supported by another document. */
function sentencesIn(line: string): string[] {
  const joined: string[] = [];
  for (const sentence of sentencesOf(line.replace(LIST_MARK, ""))) {
    if (joined.length > 0 && TRAILING_HEADING.test(sentence)) joined[joined.length - 1] += ` ${sentence}`;
    else joined.push(sentence);
  }
  return joined;
}

/** A sentence that asks, introduces or refuses states nothing, though a refusal may go on with "but" and a claim. */
function claimsIn(sentence: string): string[] {
  if (/[?？:]$/.test(sentence)) return [];
  const plain = sentence.replaceAll("’", "'");
  return REFUSAL.test(plain) ? plain.split(CONTRAST).filter((clause) => !REFUSAL.test(clause)) : [plain];
}

function mustMatch(key: string): boolean {
  return key === NEGATION || /\d/.test(key);
}

function has(postings: number[], statement: number): boolean {
  return postings[bisectLeft(postings, statement)] === statement;
}

/** An inverted index of the statements that have been read. A statement also has the words of its headings. */
export class StatementIndex {
  /** For each key, the numbers of the statements that have it, in ascending order. */
  private readonly postings = new Map<string, number[]>();
  private readonly stemOf = memoize(stemmer);
  private readonly keysOfHeading = memoize((heading: string) => this.keysOf(heading));
  private size = 0;

  add(statement: Pick<Statement, "content_split" | "title" | "date" | "section">): void {
    const { content_split: text, title, section = "" } = statement;
    const headings = [title, namingOf(statement).time, section];
    for (const key of [...this.keysOf(text), ...headings.flatMap((heading) => this.keysOfHeading(heading))]) {
      const postings = this.postings.get(key);
      if (!postings) this.postings.set(key, [this.size]);
      else if (postings.at(-1) !== this.size) postings.push(this.size);
    }
    this.size++;
  }

  /** `said` has no thinking. */
  check(said: string): Claims {
    const claims = said
      .split("\n")
      .flatMap(sentencesIn)
      .flatMap(claimsIn)
      .map((text) => ({ text: text.trim(), keys: uniq(this.keysOf(text)) }))
      .filter(({ keys }) => keys.length > 0);
    const unsupported = claims.filter(({ keys }) => !this.supports(keys));
    return { made: claims.length, unsupported: unsupported.map(({ text }) => text) };
  }

  /** A text's figures, and the stems of its content words. */
  private keysOf(text: string): string[] {
    const terms = termsOf(text);
    return terms.flatMap((term, place) => {
      if (/\d/.test(term)) return terms[place + 1] === "%" ? `${term}%` : term;
      if (NEGATIONS.has(term)) return NEGATION;
      return isStopWord(term) || term === "s" || !/\p{L}/u.test(term) ? [] : this.stemOf(term);
    });
  }

  private supports(keys: string[]): boolean {
    const postingsOf = (key: string): number[] => this.postings.get(key) ?? [];
    const [figures, words] = partition(keys, mustMatch);
    const mayLack = words.length - Math.ceil(SUPPORTED_FROM * words.length);
    // A supporting statement lacks at most `mayLack` keys, so it has one of the `mayLack + 1` rarest.
    const rarest = sortBy(keys.map(postingsOf), ["length"]).slice(0, mayLack + 1);
    const isSupport = (statement: number): boolean =>
      figures.every((figure) => has(postingsOf(figure), statement)) &&
      words.filter((word) => !has(postingsOf(word), statement)).length <= mayLack;
    return rarest.some((postings) => postings.some(isSupport));
  }
}
