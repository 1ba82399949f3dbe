// Finding and comparing answers in text.

import { group } from "d3-array";
import { meanBy, sumBy, windowed } from "es-toolkit";

const WORD = String.raw`[\p{L}\p{N}_]`;
const NUMBER =
  /(?:(?<![\p{L}\p{N}])[-−])?[$€£]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\p{L}.])(?=\.\d))(?:\.\d+)?(?:e[-+]?\d+)?/giu;
const TOLERANCE = { share: 0.01, absolute: 0.001 };

/** As a whole word in any letter case. Of two that begin together, the longer. */
export function earliestLabel(text: string, labels: readonly string[]): string | null {
  const longestFirst = labels.toSorted((a, b) => b.length - a.length);
  const choices = longestFirst.map((label) => `(${label.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")})`).join("|");
  const [, ...groups] = text.match(new RegExp(`(?<!${WORD})(?:${choices})(?!${WORD})`, "iu")) ?? [];
  return longestFirst[groups.findIndex(Boolean)] ?? null;
}

/** A letter that opens the text, follows "answer", or else stands alone and isn't the word "A" or "I". */
export function choiceIn(text: string, letters: readonly string[]): string | null {
  const patterns = [
    /^\W*([A-Za-z])(?:\W*$|[.):\]](?![A-Za-z])|\n)/g,
    /[Aa]nswer(?: is|:)\W*([A-Z])\b/g,
    /\b(?![AI](?: [a-z]|['’]))([A-Z])\b/g,
  ];
  const found = patterns.flatMap((pattern) =>
    [...text.matchAll(pattern)].map(([, letter = ""]) => letter.toUpperCase()),
  );
  return found.find((letter) => letters.includes(letter)) ?? null;
}

/** The last, since working comes before a result. */
export function lastNumber(text: string): number | null {
  const written = text.match(NUMBER)?.at(-1);
  return written ? Number(written.replace("−", "-").replace(/[,$€£]/g, "")) : null;
}

export function isClose(value: number, right: number): boolean {
  // A hair more, since 1.01 − 1 is above 0.01 in floating point.
  return Math.abs(value - right) <= Math.max(TOLERANCE.share * Math.abs(right), TOLERANCE.absolute) * (1 + 1e-9);
}

/** Without regard to letter case, spacing or a last full stop. */
export function normalised(text: string): string {
  return text.normalize().toLowerCase().replace(/\s+/g, " ").trim().replace(/\.$/, "");
}

function overlapF1(said: string[], wanted: string[]): number {
  const available = group(wanted, String);
  const shared = sumBy([...group(said, String)], ([part, all]) =>
    Math.min(all.length, available.get(part)?.length ?? 0),
  );
  return shared && (2 * shared) / (said.length + wanted.length);
}

/** Over words, less articles and punctuation. */
export function tokenF1(text: string, right: string): number {
  const wordsOf = (written: string): string[] =>
    normalised(written.replace(/[\p{P}\p{S}]/gu, ""))
      .split(" ")
      .filter((word) => !["", "a", "an", "the"].includes(word));
  const [said, wanted] = [wordsOf(text), wordsOf(right)];
  if (wanted.length === 0) return Number(normalised(text) === normalised(right));
  return overlapF1(said, wanted);
}

/** The mean over runs of one to four characters, as in chrF. Few continuations share a word, but all differ in this. */
export function characterF1(text: string, right: string): number {
  const runsOf = (written: string, size: number): string[] => windowed([...written], size).map((run) => run.join(""));
  return meanBy([1, 2, 3, 4], (size) => overlapF1(runsOf(text, size), runsOf(right, size)));
}
