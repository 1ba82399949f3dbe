// Cues: a few words of a statement in the form of a question, which point a model to that statement.

import { range, sortBy, uniq } from "es-toolkit";
import { eng } from "stopword";
import { draw, oneOf, shuffled } from "../support/random.js";
import type { Statement } from "./statements.js";

const STOP_WORDS = new Set([...eng, "its"]);
const OPENINGS = {
  any: ["What", "Which", "How", "Why", "Who", "Where", "When", "What was", "Which of", "What did"],
  amount: ["How much", "How many", "By how much", "What was", "What amount"],
  share: ["What percentage", "By what percent", "What rate", "How much"],
};
const FILLERS = ["the", "the", "a", "of", "did", "in", "for", "to", "was", "its", "from", "on", "by", "at", "and"];
const WORDS = { least: 2, most: 6 };
const FIGURE = /^\p{Sc}?\d[\d.,]*%?$/u;
const YEAR = /\b(?:19|20)\d\d\b/;
/** A year or a version, in a title. */
const WHEN = /^v?\d[\d.-]*$/;

const segmenter = new Intl.Segmenter("en", { granularity: "word" });
const monthAndYear = new Intl.DateTimeFormat("en", { month: "long", year: "numeric", timeZone: "UTC" });

/** Names such as "KC-46A" stay whole. Scripts that have no letter case may have no spaces either, and are segmented. */
function wordsOf(text: string): string[] {
  return text
    .split(/\s+/)
    .flatMap((piece) => (/\p{Lo}/u.test(piece) ? [...segmenter.segment(piece)].map(({ segment }) => segment) : piece))
    .map((word) => word.replace(/^[^\p{L}\p{N}\p{Sc}]+|[^\p{L}\p{M}\p{N}%]+$/gu, ""))
    .filter(Boolean);
}

/** Figures are left out, since they are what questions ask for. */
function contentWords(text: string): string[] {
  return wordsOf(text).filter((word) => !STOP_WORDS.has(word.toLowerCase()) && !FIGURE.test(word));
}

/** What a recital opens with. A title that has a year may mean another than the date's, as a fiscal year does. */
export function headingOf({ title, date }: Statement): string {
  return YEAR.test(title) ? title : `${title} (${date})`;
}

/** The title's first part, less any year or version. */
function subjectOf({ title }: Statement): string {
  const [first = ""] = title.split(/[,:(]| [-–—|] /);
  return wordsOf(first)
    .filter((word) => !WHEN.test(word))
    .join(" ");
}

/** The ways in which a question may say which document it means. */
function timesOf({ title, date }: Statement): string[] {
  const inTitle = wordsOf(title).filter((word) => WHEN.test(word));
  const dated = YEAR.test(title) ? [] : [date.slice(0, 4), monthAndYear.format(new Date(date))];
  return [...inTitle, ...inTitle, ...dated];
}

function openingFor(text: string, seed: number): string {
  const figures = wordsOf(text).filter((word) => FIGURE.test(word) && !YEAR.test(word));
  const asksFigure = figures.length > 0 && draw(seed, "figure") < 0.5;
  const kind = asksFigure ? (/%|\bpercent\b/.test(text) ? "share" : "amount") : "any";
  return oneOf(OPENINGS[kind], seed, "opening") ?? "";
}

/** A new cue for each seed. */
export function cueFor(statement: Statement, seed: number, isDated: boolean): string {
  const { content_split: text } = statement;
  const count = WORDS.least + Math.floor(draw(seed, "count") * (WORDS.most - WORDS.least + 1));
  const drawn = shuffled([...contentWords(text).entries()], seed, "words").slice(0, count);
  const ordered = draw(seed, "order") < 0.5 ? drawn : sortBy(drawn, [([position]) => position]);
  const words = ordered.map(([, word]) => word);
  const insert = (word = ""): unknown =>
    words.splice(Math.floor(draw(seed, "at", words.length) * (words.length + 1)), 0, word);
  for (const turn of range(Math.floor(draw(seed, "fillers") * 3))) insert(oneOf(FILLERS, seed, "filler", turn));
  if (isDated || draw(seed, "named") < 0.5) insert(subjectOf(statement) + (draw(seed, "owns") < 0.5 ? "'s" : ""));
  if (isDated)
    words.push(oneOf(["in", "in", "for", ""], seed, "in") ?? "", oneOf(timesOf(statement), seed, "time") ?? "");
  return `${[openingFor(text, seed), ...words].filter(Boolean).join(" ")}?`;
}

/** A cue in a wording that training never has. The answer is a word that it leaves out: a figure, or else the longest. */
export function heldOutCue(statement: Statement, seed: number): { question: string; answer: string } | undefined {
  const heading = headingOf(statement);
  const isNew = (word: string): boolean => !heading.toLowerCase().includes(word.toLowerCase());
  const words = uniq(contentWords(statement.content_split)).filter(isNew);
  const figures = wordsOf(statement.content_split).filter((word) => FIGURE.test(word) && !YEAR.test(word));
  const answer =
    oneOf(figures.filter(isNew), seed, statement.id) ??
    sortBy(
      words.map((word) => ({ word })),
      [({ word }) => -word.length],
    )[0]?.word;
  const others = words.filter((word) => answer && !word.toLowerCase().includes(answer.toLowerCase()));
  if (!answer || others.length < 3) return undefined;
  const kept = new Set(shuffled(others, seed, statement.id).slice(0, 4));
  return {
    question: `According to ${heading}, tell me about ${others.filter((word) => kept.has(word)).join(" ")}.`,
    answer,
  };
}
