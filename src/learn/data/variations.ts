// A corrected question in other forms: cues that have the same answer, and neighbours that don't.

import { escapeRegExp, minBy, once, range, sortBy, sum, uniq } from "es-toolkit";
import { cueFrom, cueWords } from "../../core/cues.js";
import { stemsOf } from "../../core/retrieval/terms.js";
import { at } from "../../support/lists.js";
import { draw, oneOf, shuffled } from "../../support/random.js";
import type { StepContext } from "../method.js";
import { GENERAL_ANCHORS } from "./general-anchors.js";

/** The subject is the words that the lead-in restates, and this many of the question's most surprising. */
const SURPRISING_WORDS = { withLeadIn: 1, without: 2 };
const MOST_STRAYS = 3;
/** The chance that a cue has a word. */
const KEPT = { subject: 0.9, other: 0.5 };
const LIKELIEST = 32;
const WHOLE_WORD = /^ \p{L}{3,}$/u;
/** A first name is part of the fact, though the surname is the more surprising. */
const START_OF_NAME = /(?<!\S)(?:\p{Lu}\S* )+$/u;
const POSSESSIVE = /['’]s$/;
/** The served state is asked, so that nothing here depends on what the learner has been taught. */
const SERVED_STATE = { adapters: false };

type Model = Pick<StepContext, "engine" | "tokenizer">;

export interface Exchange {
  question: string;
  answer: string;
}

/** A content word of a question. */
interface Keyword {
  word: string;
  isSubject: boolean;
  /** In nats, to the served state. */
  surprisal: number;
  /** Words that could stand in its place, and would ask something else. */
  substitutes: string[];
}

export interface Fact extends Exchange {
  keywords: Keyword[];
  /** The answer up to its most surprising word: "Our office cat is called". */
  leadIn: string;
}

export type Neighbour = Pick<Fact, "question" | "leadIn">;

/** Where a word is in a text. */
interface Place {
  word: string;
  index: number;
}

const everydayWords = once(() =>
  GENERAL_ANCHORS.flat().flatMap(({ content }) => content.match(/\b[a-z]{2,}\b/g) ?? []),
);

function patternOf(word: string): RegExp {
  return new RegExp(String.raw`(?<![\p{sc=Latin}\p{N}])${escapeRegExp(word)}(?![\p{sc=Latin}\p{N}])`, "giu");
}

function hasNewTerm(text: string, known: string): boolean {
  const knownTerms = stemsOf(known);
  return stemsOf(text).some((term) => !knownTerms.includes(term));
}

/** The opening gives the text's first word something to be predicted from. */
async function tokensOf(text: string, { tokenizer }: Model): Promise<Int32Array> {
  return Int32Array.from(await tokenizer.encodeOnce(`Q: ${text}`.trimEnd()));
}

async function mostSurprisingFirst(places: Place[], text: string, model: Model) {
  const [logprobs = []] = await model.engine.score([{ tokens: await tokensOf(text, model) }], SERVED_STATE);
  const scoresBefore = async (index: number) => (await tokensOf(text.slice(0, index), model)).length - 1;
  const scored = places.map(async (place) => {
    const start = await scoresBefore(place.index);
    const end = await scoresBefore(place.index + place.word.length);
    return { ...place, logprob: sum([...logprobs.slice(start, end)]) };
  });
  return sortBy(await Promise.all(scored), ["logprob"]);
}

/** For each word, the likeliest in its place, and those after "cat or", where a model names things of the same kind. */
async function alternativesTo(places: Place[], text: string, model: Model): Promise<string[][]> {
  const rows = places.map(async ({ word, index }) => {
    const before = await tokensOf(text.slice(0, index), model);
    const tokens = await tokensOf(`${text.slice(0, index)}${word} or`, model);
    return { tokens, positions: Int32Array.of(before.length - 1, tokens.length - 1) };
  });
  const tops = await model.engine.scoreTop(await Promise.all(rows), LIKELIEST, SERVED_STATE);
  const words = tops.map(async ({ tokens }) => {
    const texts = await Promise.all([...tokens].map((token) => model.tokenizer.decode([token])));
    return uniq(texts.filter((text) => WHOLE_WORD.test(text)).map((text) => text.trim()));
  });
  return Promise.all(words);
}

async function leadInOf({ question, answer }: Exchange, model: Model): Promise<string> {
  const asked = `${question}\nA: `;
  const news = [...answer.matchAll(/\S+/g)]
    .map(({ 0: word, index }) => ({ word, index: asked.length + index }))
    .filter(({ word }) => hasNewTerm(word, question));
  const [first] = await mostSurprisingFirst(news, asked + answer, model);
  const before = answer.slice(0, first ? first.index - asked.length : 0);
  return before.replace(START_OF_NAME, (words) => (hasNewTerm(words, question) ? "" : words)).trimEnd();
}

/** The question must have a content word. */
export async function factOf({ question, answer }: Exchange, model: Model): Promise<Fact> {
  const words = uniq(cueWords(question).map((word) => word.replace(POSSESSIVE, "")));
  const places = words.map((word) => ({ word, index: Math.max(0, question.search(patternOf(word))) }));
  const ranked = await mostSurprisingFirst(places, question, model);
  const alternatives = await alternativesTo(ranked, question, model);
  const leadIn = await leadInOf({ question, answer }, model);
  const isRestated = (word: string): boolean => !hasNewTerm(word, leadIn);
  const surprising = SURPRISING_WORDS[words.some(isRestated) ? "withLeadIn" : "without"];
  const keywords = ranked.map(({ word, logprob }, rank) => ({
    word,
    surprisal: -logprob,
    isSubject: rank < surprising || isRestated(word),
    substitutes: at(alternatives, rank).filter((other) => hasNewTerm(other, `${question} ${answer}`)),
  }));
  return { question, answer, keywords, leadIn };
}

/** A new cue for each seed. It always has the question's most surprising word. */
export function cueOf({ answer, keywords }: Fact, seed: number): string {
  const kept = keywords.filter(
    ({ isSubject }, rank) => rank === 0 || draw(seed, "kept", rank) < KEPT[isSubject ? "subject" : "other"],
  );
  // A rewording has words that the question lacks, so a cue has some too.
  const strays = range(Math.floor(draw(seed, "strays") * (MOST_STRAYS + 1))).flatMap(
    (turn) => oneOf(everydayWords(), seed, "stray", turn) ?? [],
  );
  const words = shuffled([...kept.map(({ word }) => word), ...strays], seed, "order");
  const related = keywords.flatMap(({ isSubject, substitutes }) => (isSubject ? [] : substitutes));
  return cueFrom(words, answer, { previous: shuffled(related, seed, "related").join(" ") }, seed);
}

/** `question` and the fact's lead-in, with a word of the subject swapped in both. Undefined if none can be. */
export function neighbourOf({ keywords, leadIn }: Fact, question: string, seed: number): Neighbour | undefined {
  const swappable = keywords.filter(
    ({ word, isSubject, substitutes }) => isSubject && substitutes.length > 0 && patternOf(word).test(question),
  );
  // A word that is easily guessed, as "flows" is after "river", has mostly synonyms for substitutes.
  const keyword = minBy(swappable, ({ word, surprisal }) => -Math.log(draw(seed, "swapped", word)) / surprisal);
  const substitute = oneOf(keyword?.substitutes ?? [], seed, "substitute");
  if (!keyword || !substitute) return undefined;
  const swap = (text: string): string => text.replace(patternOf(keyword.word), substitute);
  return { question: swap(question), leadIn: swap(leadIn) };
}
