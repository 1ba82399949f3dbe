// Whether a reply that its scorer finds wrong has the right answer in another form, as a model that knows it but not the format gives it.
import { intersection, uniq } from "es-toolkit";
import { questionIn, saidIn } from "../../core/chat/messages.js";
import type { ChatLine } from "../../core/rows.js";
import type { Scoring } from "../../core/scoring.js";
import { isDenied, withoutLatex } from "./matching.js";
import { isRightNumber, markedResultIn, mentionsIn, numberLabelOf, resultIn, rightNumber } from "./number-results.js";
import { RIGHT_FROM_F1 } from "./scorer.js";

const WORD =
  /(?<![\p{L}\p{N}])-?\d+(?:[.,]\d+)*(?![\p{L}\p{N}])|[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])[\p{L}\p{N}\p{M}])+(?:\+\+|#)?/gu;
const FILLERS = "a an the is are was were it its s of in at on to by answer".split(" ");
/** A reply with more new numbers than this may have the right one by chance. */
const MOST_NUMBERS = 3;
const NEARBY_CHARS = 60;
const ITEM = String.raw`[^\s,;]+(?: [^\s,;]+)?`;
/** Matches the text around one of several guesses, with `@` in place of the guess. */
const LISTED = new RegExp(
  String.raw`@\W* or |\bor \W*@|(?:^|[,;:\n])\W*(?:@\W*[,;\n]\s*${ITEM}[,;\n]\s*${ITEM}|${ITEM}[,;\n]\W*@\W*[,;\n]\s*${ITEM}|${ITEM}[,;\n]\s*${ITEM}[,;\n]\W*(?:and )?@)\W*(?:$|[,;\n])`,
  "i",
);

function wordsOf(text: string): string[] {
  return text.normalize().toLowerCase().match(WORD) ?? [];
}

/** An answer that repeats its question changes "does it sail" to "it sails". */
function inflections(word: string): string[] {
  return /^[a-z]{3,}$/.test(word) ? ["", "s", "es", "d", "ed"].map((ending) => word + ending) : [word];
}

function hasNumber(said: string, label: string, question: string): boolean {
  // A reply that marks its result has the format, and is simply wrong.
  const marked = markedResultIn(said, rightNumber(label).kind);
  const inQuestion = new Set(mentionsIn(question).map(({ value }) => value));
  const stated = marked
    ? [marked]
    : mentionsIn(said).filter(({ role, value }) => role === "main" && !inQuestion.has(value));
  if (uniq(stated.map(({ value }) => value)).length > MOST_NUMBERS) return false;
  return stated.some((mention) => !mention.isListed && isRightNumber(mention, label));
}

/** `key` has the words that make the answer right, and `ignored` has words that any reply may have between them. */
function hasWords(said: string, key: string[], ignored: Set<string>, scorer: Scoring["scorer"]): boolean {
  const text = withoutLatex(said).normalize().toLowerCase();
  const words = [...text.matchAll(WORD)].filter(([word]) => key.includes(word) || !ignored.has(word));
  return words.some((first, place) => {
    const span = words.slice(place, place + key.length);
    const shared =
      scorer === "f1"
        ? span.filter(([word]) => key.includes(word))
        : span.filter(([word], index) => word === key[index]);
    const needed = scorer === "f1" ? RIGHT_FROM_F1 * key.length : key.length;
    const last = shared.at(-1);
    if (shared[0] !== first || !last || shared.length < needed || isDenied(text, first.index)) return false;
    const end = last.index + last[0].length;
    return !LISTED.test(
      `${text.slice(Math.max(0, first.index - NEARBY_CHARS), first.index)}@${text.slice(end, end + NEARBY_CHARS)}`,
    );
  });
}

/** `labels` are the right answers of all the set's rows. A word that each of them has belongs to their format. */
export function formatAsideJudge({ scorer }: Scoring, labels: string[]): (output: string, row: ChatLine) => boolean {
  const answers = uniq(labels).map(wordsOf);
  const template = answers.length > 1 ? answers.reduce((common, words) => intersection(common, words)) : [];
  return (output, { label, messages }) => {
    const said = saidIn(output);
    const question = questionIn(messages);
    if (scorer === "number") return hasNumber(said, label, question);
    const right = wordsOf(label);
    const filler = [...FILLERS, ...template];
    const ignorable = [[...filler, ...wordsOf(question).flatMap(inflections)], filler, FILLERS, []];
    const ignored = ignorable.map((words) => new Set(words)).find((set) => right.some((word) => !set.has(word)));
    if (!ignored) return false;
    const key = right.filter((word) => !ignored.has(word));
    const number = key.length === 1 && /^[-\d.,]+$/.test(key.join()) && numberLabelOf(key.join());
    if (!number) return hasWords(said, key, ignored, scorer);
    // Working names many numbers, so only the reply's result counts.
    const { value, kind } = rightNumber(number);
    return resultIn(said, kind)?.value === value;
  };
}
