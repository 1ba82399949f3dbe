// The `contains` scorer: a reply is right if its first words hold the answer.

import { range, sumBy, takeWhile } from "es-toolkit";
import { questionIn } from "../../core/chat/messages.js";
import type { ChatLine } from "../../core/rows.js";
import { DEFAULT_REPLY_WORDS, type Scoring } from "../../core/scoring.js";
import { counted, shown } from "../../support/words.js";
import { lengthInWords, SCALES, termsOf } from "./terms.js";

const WORDS = new Intl.Segmenter("en", { granularity: "word" });
const ARTICLES = ["a", "an", "the"];
/** A stretch of a reply that repeats this share of the question is an echo of it. */
const ECHO_SHARE = 0.5;

type QuestionRow = Pick<ChatLine, "label" | "aliases" | "messages">;

/** The scoring of rows that `contains` judges, under a recipe's `evaluate` settings. */
export function containsScoring({ replyWords, judge }: Pick<Scoring, "replyWords" | "judge">): Scoring {
  return { scorer: "contains", labels: null, ...(replyWords && { replyWords }), ...(judge && { judge }) };
}

/** The terms of the answer and of each alias. A last "A" is no article, as in "vitamin A". */
function spellingsOf({ label, aliases = [] }: Pick<QuestionRow, "label" | "aliases">): string[][] {
  return [label, ...aliases]
    .map((text) => termsOf(text).filter((term, place, { length }) => place === length - 1 || !ARTICLES.includes(term)))
    .filter(({ length }) => length > 0);
}

function withoutArticles(terms: string[], spelling: string[]): string[] {
  return terms.filter((term) => !ARTICLES.includes(term) || spelling.includes(term));
}

/** Where `spelling` begins in `terms`. "$5" doesn't stand in "$5 billion". */
function placesOf(spelling: string[], terms: string[]): number[] {
  const isAmount = /^\p{Sc}$/u.test(spelling.at(-2) ?? "");
  return range(terms.length).filter(
    (start) =>
      spelling.every((term, offset) => terms[start + offset] === term) &&
      !(isAmount && SCALES.includes(terms[start + spelling.length] ?? "")),
  );
}

/** Whether a text holds the answer anywhere, in whole words and numbers. */
export function standsIn(answer: string, text: string): boolean {
  return spellingsOf({ label: answer }).some(
    (spelling) => placesOf(spelling, withoutArticles(termsOf(text), spelling)).length > 0,
  );
}

/** The length of the stretch that two texts share around a place in each, where they agree. */
function sharedStretch(reply: string[], inReply: number, question: string[], inQuestion: number): number {
  const agrees = (offset: number): boolean =>
    reply[inReply + offset] !== undefined && reply[inReply + offset] === question[inQuestion + offset];
  let before = 0;
  let after = 0;
  while (agrees(-before - 1)) before++;
  while (agrees(after)) after++;
  return before + after;
}

function firstWords<Part>(parts: Part[], most: number, wordsOf: (part: Part) => number): Part[] {
  let words = 0;
  return takeWhile(parts, (part) => {
    words += wordsOf(part);
    return words <= most;
  });
}

/** The part of a reply that counts, as it was written. */
export function openingOf(said: string, replyWords = DEFAULT_REPLY_WORDS): string {
  const segments = Array.from(WORDS.segment(said), ({ segment }) => segment);
  return firstWords(segments, replyWords, (segment) => sumBy(termsOf(segment), lengthInWords)).join("");
}

/** `said` has no thinking. An answer that only stands in an echo of the question doesn't count. */
export function containsAnswer(said: string, row: QuestionRow, replyWords = DEFAULT_REPLY_WORDS): boolean {
  const replyTerms = firstWords(termsOf(said), replyWords, lengthInWords);
  const questionTerms = termsOf(questionIn(row.messages));
  return spellingsOf(row).some((spelling) => {
    const reply = withoutArticles(replyTerms, spelling);
    const question = withoutArticles(questionTerms, spelling);
    const echoLength = Math.max(spelling.length + 1, ECHO_SHARE * question.length);
    const inQuestion = placesOf(spelling, question);
    return placesOf(spelling, reply).some((place) =>
      inQuestion.every((other) => sharedStretch(reply, place, question, other) < echoLength),
    );
  });
}

/** Warns of the questions of the set `name` that are too easy to get right, or impossible. */
export function containsWarnings(name: string, rows: QuestionRow[], replyWords = DEFAULT_REPLY_WORDS): string[] {
  const warning = (fault: string, isFaulty: (row: QuestionRow) => boolean): string[] => {
    const faulty = rows.filter(isFaulty);
    const [first] = faulty;
    return first
      ? [`${name} has ${counted(faulty.length, "question")} ${fault}. First: ${shown(questionIn(first.messages))}.`]
      : [];
  };
  const isGivenAway = (row: QuestionRow): boolean =>
    [row.label, ...(row.aliases ?? [])].some((answer) => standsIn(answer, questionIn(row.messages)));
  const isImpossible = (row: QuestionRow): boolean =>
    spellingsOf(row).every((spelling) => sumBy(spelling, lengthInWords) > replyWords);
  return [
    ...warning("whose answer stands in the question, so a reply can be right without knowing it", isGivenAway),
    ...warning(
      `whose answer has no words, or more than evaluate.replyWords (${replyWords}), so no reply holds it`,
      isImpossible,
    ),
  ];
}
