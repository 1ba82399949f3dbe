// Finding and comparing answers in text.

import { group } from "d3-array";
import { escapeRegExp, meanBy, sumBy, windowed } from "es-toolkit";

const BOX = /\\(?:boxed|fbox) ?\{/g;
const ANNOUNCED = /\banswer[*_ ]{0,4}(?:is\b|would be\b|[:：=])|<answer>|^####(?=[^\p{L}\n]{1,40}$)/gimu;
/** More than any announced answer needs, so that a reply full of marks takes linear time. */
const ANSWER_CHARS = 200;

/** What the last `\boxed{}` holds. */
export function lastBoxed(text: string): string | undefined {
  const box = [...text.matchAll(BOX)].at(-1);
  if (!box) return undefined;
  const start = box.index + box[0].length;
  let end = start;
  for (let depth = 1; end < text.length; end++) {
    depth += Number(text[end] === "{") - Number(text[end] === "}");
    if (depth === 0) break;
  }
  return text.slice(start, end);
}

/**
 * What follows each "answer is", "Answer:", `<answer>` and GSM8K's "####", the last first, since a model may correct
 * itself. A model that goes on to invent another question is read up to there.
 */
export function afterAnswerMarks(text: string): string[] {
  const marks = [...text.matchAll(ANNOUNCED)].map((mark) => mark.index + mark[0].length);
  const [first = 0] = marks;
  const next = text.slice(first).search(/\n[*#]{0,4} ?(?:Question|Q|Problem)[*\d ]{0,6}:/);
  return marks
    .filter((place) => next < 0 || place <= first + next)
    .map((place) => text.slice(place, place + ANSWER_CHARS))
    .reverse();
}

/** Without LaTeX's commands for text, as in `\text{B}`. */
export function withoutLatex(text: string): string {
  return text.replace(/\\(?:text|math)[a-z]{0,6} ?\{([^{}]{0,200})\}/g, "$1").replaceAll("\\_", "_");
}

/** Underscores are emphasis at a word's edge, and part of it within. A digit goes on past a decimal point. */
const WORD_STARTS = String.raw`(?<![\p{L}\p{N}]_{0,3})(?!(?<=\d\.)\d)`;
const WORD_ENDS = String.raw`(?!_{0,3}[\p{L}\p{N}])(?!(?<=\d)\.\d)`;
/** Ends the text before something that is denied, as in "won't go up". */
const DENIAL =
  /(?:\b(?:not|cannot|never|neither|nor|unlikely to|rather than|instead of)|n['’]t)(?: (?:be|go|going|move|likely|expected|to|an?|really|option))*[ *_"'`(]+$|\bnon-$/i;
/** Begins the text after a choice that is ruled out. */
const RULED_OUT = /^[ *_).]{0,5}is(?: not|n['’]t| wrong| incorrect| false)\b/;
const NEARBY_CHARS = 40;
const HAS_WORD = /[\p{L}\p{N}]/u;

export function isDenied(text: string, place: number): boolean {
  return DENIAL.test(text.slice(Math.max(0, place - NEARBY_CHARS), place));
}

/** A stage's labels are the same list for every row, and can be thousands. */
const lookups = new WeakMap<readonly string[], { pattern: RegExp; byCase: Map<string, string> }>();

function folded(text: string): string {
  return text.toUpperCase().toLowerCase();
}

function* labelsIn(text: string, labels: readonly string[]): Generator<{ label: string; place: number }> {
  let lookup = lookups.get(labels);
  if (!lookup) {
    const longestFirst = labels.filter(Boolean).sort((a, b) => b.length - a.length);
    const choices = longestFirst.map(escapeRegExp).join("|");
    const byCase = new Map(labels.toReversed().map((label) => [folded(label), label]));
    lookup = { pattern: new RegExp(`${WORD_STARTS}(?:${choices})${WORD_ENDS}`, "giu"), byCase };
    lookups.set(labels, lookup);
  }
  const whole = text && lookup.byCase.get(folded(text));
  if (whole) return yield { label: whole, place: 0 };
  for (const match of text ? text.matchAll(lookup.pattern) : []) {
    const label = lookup.byCase.get(folded(match[0]));
    if (label) yield { label, place: match.index };
  }
}

/** Matches whole words in any letter case. Of two labels that begin together, the longer wins. */
export function earliestLabel(text: string, labels: readonly string[]): string | null {
  const [first] = labelsIn(text, labels);
  return first?.label ?? null;
}

/** The label that is boxed or announced, or else the earliest that isn't denied. "Not up" is no vote for down. */
export function labelIn(reply: string, labels: readonly string[]): string | null {
  // A label may itself be spelt with LaTeX, or hold another.
  const [opening] = labelsIn(reply, labels);
  if (opening && normalised(opening.label) === normalised(reply)) return opening.label;
  const text = withoutLatex(reply).replaceAll("−", "-");
  for (const marked of [lastBoxed(text) ?? "", ...afterAnswerMarks(text)]) {
    const [first] = labelsIn(marked, labels);
    if (first && !HAS_WORD.test(marked.slice(0, first.place))) return first.label;
  }
  for (const { label, place } of labelsIn(text, labels)) if (!isDenied(text, place)) return label;
  return null;
}

const OPENING_LETTER = /^[^\p{L}\p{N}]*([A-Za-z])(?:[^\p{L}\p{N}]*$|[*_]{0,3}(?:[.):\]](?![A-Za-z])|\n))/gu;
const ANNOUNCED_LETTER =
  /^[^\p{L}\p{N}]*(?:(?:[Oo]ption|[Cc]hoice|[Ll]etter)[^\p{L}\p{N}]+)?(?!I(?: [a-z]|['’]))([A-Z](?![\p{L}\p{N}])|[a-z](?![\p{L}\p{N}]| \p{L}|['’]))/gu;
const LONE_LETTER =
  /(?<![\p{L}\p{N}°]_{0,3}|\b[A-Z]\.)(?![AI](?: (?!is\b)[a-z]|['’]))([A-Z]|(?<=[ \n]\()[a-z](?=\)))(?!_{0,3}[\p{L}\p{N}]|\+\+|\.[A-Z]\.)/gu;

/** The letter that is boxed or announced, or opens the text, or else stands alone and isn't the word "A" or "I". */
export function choiceIn(reply: string, letters: readonly string[]): string | null {
  const text = withoutLatex(reply);
  const searches: [string, RegExp][] = [
    ...[lastBoxed(text) ?? "", ...afterAnswerMarks(text)].map((marked): [string, RegExp] => [marked, ANNOUNCED_LETTER]),
    [text, OPENING_LETTER],
    [text, LONE_LETTER],
  ];
  for (const [part, pattern] of searches) {
    for (const { 0: whole, 1: letter = "", index } of part.matchAll(pattern)) {
      const end = index + whole.length;
      const isRuledOut = isDenied(part, index) || RULED_OUT.test(part.slice(end, end + NEARBY_CHARS));
      if (letters.includes(letter.toUpperCase()) && !isRuledOut) return letter.toUpperCase();
    }
  }
  return null;
}

/** Strips emphasis, backticks or a box around the whole text. */
export function unwrapped(text: string): string {
  const [, , stressed, boxed] = text.match(/^(?:(\*{1,3}|_{1,3}|`)(.+)\1|\${0,2}\\boxed\{(.+)\}\${0,2})\.?$/s) ?? [];
  return stressed ?? (boxed ? withoutLatex(boxed) : text);
}

/** Without regard to letter case, spacing or a last full stop. */
export function normalised(text: string): string {
  return text.normalize().toLowerCase().replace(/\s+/g, " ").trim().replace(/\.$/, "");
}

function overlapF1(said: string[], wanted: string[]): number {
  const available = group(wanted, String);
  const shared = sumBy([...group(said, String)], ([part, uses]) =>
    Math.min(uses.length, available.get(part)?.length ?? 0),
  );
  return shared && (2 * shared) / (said.length + wanted.length);
}

/** F1 over words, ignoring articles and punctuation. */
export function tokenF1(text: string, right: string): number {
  const wordsOf = (part: string): string[] =>
    normalised(part.replace(/[\p{P}\p{S}]/gu, ""))
      .split(" ")
      .filter((word) => !["", "a", "an", "the"].includes(word));
  const wanted = wordsOf(right);
  if (wanted.length === 0) return Number(normalised(text) === normalised(right));
  return overlapF1(wordsOf(text), wanted);
}

/** Mean F1 over character 1- to 4-grams, as in chrF. Unlike word overlap, this is rarely zero for a continuation. */
export function characterF1(text: string, right: string): number {
  const ngramsOf = (part: string, size: number): string[] => windowed([...part], size).map((run) => run.join(""));
  return meanBy([1, 2, 3, 4], (size) => overlapF1(ngramsOf(text, size), ngramsOf(right, size)));
}
