// Checks what a writer wrote against its statement. These compare words, figures and names, and can't judge meaning.

import { difference, intersection, union } from "es-toolkit";
import { stemsOf } from "../../core/retrieval/terms.js";
import type { Statement } from "../../core/statements.js";
import { SCALES, termsOf } from "../scoring/terms.js";

const NUMBER_WORDS = "two|three|four|five|six|seven|eight|nine|ten|eleven|twelve";
/** In a text's terms, joined by spaces: a number with its currency and its scale, so that none of them can change. */
const FIGURE = new RegExp(
  String.raw`(?<=^| )(?:\p{Sc} )?(?:\S*\d\S*|(?:${NUMBER_WORDS})(?= |$))(?: (?:%|${SCALES.join("|")}))?`,
  "gu",
);
/** A word with a capital anywhere, as in "iPhone" or "U.S.". */
const NAME = /(?<![\p{L}\p{N}])\p{Ll}*\p{Lu}(?:\.\p{Lu})*[\p{L}\p{N}]*/gu;
const FIRST_WORD = /^\P{L}*\p{Lu}\p{Ll}*(?![\p{L}\p{N}])/u;
const DENIAL = /\b(?:no|not|cannot|never|neither|nor|without)\b|n['’]t\b/i;
/** Two questions count as one if they have this share of their content words in common. */
const NEARLY_EQUAL = 0.8;

function figuresIn(text: string): string[] {
  return termsOf(text).join(" ").match(FIGURE) ?? [];
}

/** Includes the first word, unless that is a stop word. */
function namesIn(text: string): string[] {
  return stemsOf(text.match(NAME)?.join(" ") ?? "");
}

/** All that the writer was shown besides the sentence, and the year, which is no invention. */
function headingOf({ title, section = "", date }: Statement): string {
  return `${title} ${section} ${date.slice(0, 4)}`;
}

function invents(text: string, statement: Statement): boolean {
  const source = `${headingOf(statement)}. ${statement.content_split}`;
  return (
    difference(figuresIn(text), figuresIn(source)).length > 0 || difference(namesIn(text), stemsOf(source)).length > 0
  );
}

/** One question, which takes up words of its sentence, leaves something of it to say, and invents nothing. */
export function isGroundedQuestion(question: string, statement: Statement): boolean {
  if (!/^[^\n?？]+[?？]$/.test(question) || invents(question, statement)) return false;
  const asked = stemsOf(question);
  const stated = difference(stemsOf(statement.content_split), stemsOf(headingOf(statement)));
  const taken = intersection(stated, asked).length;
  return taken > 0 && taken < stated.length;
}

/** Whether it states an amount or a percentage of the sentence. A bare number may be a year, or part of a name. */
export function givesAmountAway(question: string, statement: Statement): boolean {
  return difference(figuresIn(question), figuresIn(headingOf(statement))).some((figure) => figure.includes(" "));
}

/** Another wording, with all of the sentence's figures and names, a third of its words, and any denial. */
export function isGroundedRewrite(rewrite: string, statement: Statement): boolean {
  const { content_split: sentence } = statement;
  const words = stemsOf(rewrite);
  const stated = stemsOf(sentence);
  const shared = intersection(stated, words).length;
  return (
    !/\n|[?？]$/.test(rewrite) &&
    termsOf(rewrite).join() !== termsOf(sentence).join() &&
    3 * shared > Math.max(stated.length, difference(words, stemsOf(headingOf(statement))).length) &&
    !invents(rewrite, statement) &&
    difference(figuresIn(sentence), figuresIn(rewrite)).length === 0 &&
    difference(namesIn(sentence.replace(FIRST_WORD, "")), words).length === 0 &&
    DENIAL.test(rewrite) === DENIAL.test(sentence)
  );
}

/** Takes the stems of two questions. */
export function areNearlyEqual(words: string[], others: string[]): boolean {
  return intersection(words, others).length >= NEARLY_EQUAL * union(words, others).length;
}
