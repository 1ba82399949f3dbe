// Cues: a few words of a statement in the form of a question, which point a model to that statement.

import { maxBy, range, sortBy, uniq } from "es-toolkit";
import { draw, oneOf, shuffled } from "../support/random.js";
import { isStopWord } from "./retrieval/terms.js";
import { namingOf, type Statement } from "./statements.js";

const OPENINGS = {
  any: ["What", "Which", "How", "Why", "Who", "Where", "When", "What was", "Which of", "What did"],
  amount: ["How much", "How many", "By how much", "What was", "What amount"],
  share: ["What percentage", "By what percent", "What rate", "How much"],
};
const FILLERS = ["the", "the", "a", "of", "did", "in", "for", "to", "was", "its", "from", "on", "by", "at", "and"];
const MOST_WORDS = 4;
const LEAST_WORDS_ALONE = 3;
/** How quickly a word's chance falls with its position, since a sentence names its topic early. */
const POSITION_DECAY = 0.2;
/** A sentence such as "The increase was due to…" is asked about in the opening words of the one before it. */
const BORROWED = { share: 0.3, opening: 6 };
const FIGURE = /^\p{Sc}?\d[\d.,]*%?$/u;
const YEAR = /^(?:19|20)\d\d$/;

const segmenter = new Intl.Segmenter("en", { granularity: "word" });

/** Names such as "KC-46A" stay whole. Scripts that have no letter case may have no spaces either, and are segmented. */
function wordsOf(text: string): string[] {
  return text
    .split(/\s+/)
    .flatMap((piece) => (/\p{Lo}/u.test(piece) ? [...segmenter.segment(piece)].map(({ segment }) => segment) : piece))
    .map((word) => word.replace(/^[^\p{L}\p{N}\p{Sc}]+|[^\p{L}\p{M}\p{N}%]+$/gu, ""))
    .filter(Boolean);
}

/** The words that a cue may have. Figures are left out, since they are what questions ask for. */
export function cueWords(text: string): string[] {
  return wordsOf(text).filter((word) => !isStopWord(word.toLowerCase()) && !FIGURE.test(word));
}

function figuresIn(text: string): string[] {
  return wordsOf(text).filter((word) => FIGURE.test(word) && !YEAR.test(word));
}

function openingFor(text: string, seed: number): string | undefined {
  if (figuresIn(text).length === 0 || draw(seed, "figure") < 0.5) return oneOf(OPENINGS.any, seed, "opening");
  return oneOf(OPENINGS[/%|\bpercent\b/.test(text) ? "share" : "amount"], seed, "opening");
}

export interface CueContext {
  /** How many statements of the document have a word, given in lower case. Rare words point best. */
  frequencyOf(word: string): number;
  /** The text before the statement, or its section's heading. */
  previous: string;
  /** What the cue says of the document, if anything. */
  subject?: string | undefined;
  time?: string | undefined;
}

function drawnWords(text: string, { frequencyOf, subject }: CueContext, seed: number): string[] {
  const ranked = cueWords(text).map((word, position) => {
    const rarity = 1 / (frequencyOf(word.toLowerCase()) * (1 + POSITION_DECAY * position));
    // The smallest of these keys are a weighted sample without replacement.
    return { word, position, key: -Math.log(draw(seed, "word", position)) / rarity };
  });
  // With no subject, a word or two can't be told from a question about anything else.
  const least = subject ? 1 : LEAST_WORDS_ALONE;
  const drawn = sortBy(ranked, ["key"]).slice(0, least + Math.floor(draw(seed, "count") * MOST_WORDS));
  const ordered = draw(seed, "order") < 0.5 ? shuffled(drawn, seed, "shuffle") : sortBy(drawn, ["position"]);
  return ordered.map(({ word }) => word);
}

/** A new cue for each seed. */
export function cueFor(text: string, context: CueContext, seed: number): string {
  return cueFrom(drawnWords(text, context, seed), text, context, seed);
}

/** A cue for `text` that has all of `chosen`, in their order. */
export function cueFrom(
  chosen: string[],
  text: string,
  context: Omit<CueContext, "frequencyOf">,
  seed: number,
): string {
  const { previous, subject, time } = context;
  const sometimes = (share: number, name: string): boolean => draw(seed, name) < share;
  const words = [...chosen];
  function insert(word: string | undefined): void {
    if (word) words.splice(Math.floor(draw(seed, "place", words.length) * (words.length + 1)), 0, word);
  }
  if (sometimes(BORROWED.share, "borrows")) {
    const opening = shuffled(cueWords(previous).slice(0, BORROWED.opening), seed, "borrowed");
    for (const turn of range(sometimes(0.5, "two") ? 2 : 1)) insert(opening[turn]);
  }
  if (sometimes(0.5, "filled")) insert(oneOf(FILLERS, seed, "filler"));
  insert(subject && sometimes(0.5, "possessive") ? `${subject}'s` : subject);
  const phrase = time && `${oneOf(["in ", "in ", "for ", ""], seed, "preposition")}${time}`;
  if (phrase && sometimes(0.7, "last")) words.push(phrase);
  else insert(phrase);
  return `${[openingFor(text, seed), ...words].join(" ")}?`;
}

/** A cue in a wording that training never has. Its answer is a word that it leaves out: a figure, or else the longest. */
export function heldOutCue(statement: Statement, seed: number): { question: string; answer: string } | undefined {
  const { id, content_split: text } = statement;
  const { heading } = namingOf(statement);
  const isIn = (whole: string, part: string): boolean => whole.toLowerCase().includes(part.toLowerCase());
  const words = uniq(cueWords(text)).filter((word) => !isIn(heading, word));
  const figures = figuresIn(text).filter((figure) => !isIn(heading, figure));
  const answer = oneOf(figures, seed, id) ?? maxBy(words, ({ length }) => length);
  const others = words.filter((word) => answer && !isIn(word, answer));
  if (!answer || others.length < 3) return undefined;
  const kept = new Set(shuffled(others, seed, id).slice(0, MOST_WORDS));
  const about = others.filter((word) => kept.has(word)).join(" ");
  return { question: `According to ${heading}, tell me about ${about}.`, answer };
}
