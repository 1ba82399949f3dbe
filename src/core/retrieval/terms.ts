// A text as the terms that it is searched by.

import { compact, uniq } from "es-toolkit";
import { stemmer } from "stemmer";
import { eng } from "stopword";

/** The list lacks these words of questions, which would otherwise count as rare and telling. */
const QUESTION_WORDS = ["does", "when", "why", "whom", "whose", "will", "its", "tell", "please"];
const STOP_WORDS = new Set([...eng, ...QUESTION_WORDS]);

/** These scripts put no spaces between words, so each character is a term. */
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}`;
/** A number such as 1,643 or 2.10.1 stays whole. */
const WORD = new RegExp(String.raw`\p{N}+(?:[.,]\p{N}+)+|[${UNSPACED}]|(?:(?![${UNSPACED}])[\p{L}\p{M}\p{N}])+`, "gu");
const POSSESSIVE = /['’]s\b/g;
/** A capitalised word that doesn't begin a sentence. */
const NAME = /(?<=[\p{L}\p{N},] )\p{Lu}[\p{L}\p{N}]+/gu;
const MONTH = new Intl.DateTimeFormat("en", { month: "long", timeZone: "UTC" });

export function wordsOf(text: string): string[] {
  return text.normalize("NFKC").toLowerCase().replace(POSSESSIVE, "").match(WORD) ?? [];
}

/** `word` is in lower case. */
export function isStopWord(word: string): boolean {
  return STOP_WORDS.has(word);
}

/** Null for a stop word. */
export function stemOf(word: string): string | null {
  return isStopWord(word) ? null : stemmer(word.replaceAll(",", ""));
}

/** The stems of a text's content words, each once. Answers are compared unstemmed, by tasks/scoring/terms.ts. */
export function stemsOf(text: string): string[] {
  return uniq(compact(wordsOf(text).map(stemOf)));
}

export function namesIn(text: string): string[] {
  return stemsOf(text.match(NAME)?.join(" ") ?? "");
}

/** A date (YYYY-MM-DD) with its month's name, as a question may give it either way. */
export function dateInWords(date: string): string {
  return `${date} ${MONTH.format(new Date(date))}`;
}
