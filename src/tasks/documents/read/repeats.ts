// Finds the statements that say again what an earlier one said.

import { memoize } from "es-toolkit";
import type { Statement } from "../../../core/statements.js";
import { withoutAnyDate } from "./dates.js";
import { wordCount } from "./sentences.js";

/** From this length, the same words are a copy, and not a coincidence. */
const LONG_WORDS = 16;
/** With its sign and its decimal point, since 1.5 isn't 15, and (5) isn't 5. */
const FIGURE = /(?:(?<!\w)[-−]|\((?=[\d,.]+\)))?\d+(?:[.,]\d+)*/g;
/** Symbols stay, since $5 isn't 5%, and C++ isn't C#. */
const IGNORED = /[^\p{L}\p{M}\p{N}\p{Sc}\p{Sm}%#]+/gu;
/** A sentence about "us" is about whoever wrote it. */
const FIRST_PERSON = /\b(?:we|our|the company|the registrant)\b/i;
const EDITION = /\bv?\d+(?:\.\d+)+\S*|\b(?:q[1-4]|week \d+)\b/gi;

function normalised(text: string): string {
  return text.toLowerCase().replace(IGNORED, "");
}

/**
 * Leaves out each statement that repeats an earlier one, whatever its case, spacing and punctuation.
 *
 * - Other figures make a statement new. So does a return to former figures, as when a limit goes from 5 to 9 to 5.
 * - A short statement repeats only one of the same subject and section: "Sales rose 5%" is another fact for another company.
 *   It is also new once a document of its subject has gone without it, as when a road is open, closed and open again.
 * - A long statement repeats one of any subject, unless it is in the first person.
 *
 * The statements must be in date order. By default the subject is the title, less its dates and version.
 */
export function withoutRepeats<Line extends Statement>(
  statements: Iterable<Line>,
  subjectOf?: (statement: Line) => string,
): Line[] {
  const topicOf = memoize((heading: string) => normalised(withoutAnyDate(heading).replace(EDITION, "")));
  /** For each wording, the figures that it has in the last document to use it, and in the one before. */
  const wordings = new Map<string, { document: string; figures: Set<string>; former?: Set<string> }>();
  /** For each subject, its latest document and the one before. */
  const documents = new Map<string, string[]>();
  const longTexts = new Set<string>();
  const kept: Line[] = [];
  for (const statement of statements) {
    const { content_split: text, document, title, section = "" } = statement;
    const subject = subjectOf?.(statement) ?? topicOf(title);
    const isLong = wordCount(text) >= LONG_WORDS;
    const words = normalised(text.replace(FIGURE, "0"));
    const figures = (text.match(FIGURE) ?? []).join(" ").replace(/,(?=\d{3}\b)/g, "");
    const key = `${subject}\n${isLong ? "" : topicOf(section)}\n${words}`;

    const recent = documents.get(subject) ?? [];
    if (recent[0] !== document) documents.set(subject, [document, ...recent.slice(0, 1)]);

    const last = wordings.get(key);
    const before = last && (isLong || documents.get(subject)?.includes(last.document)) ? last : undefined;
    let isRepeat = Boolean(before?.figures.has(figures));
    if (before?.document === document) {
      isRepeat ||= Boolean(before.former?.has(figures));
      before.figures.add(figures);
    } else {
      wordings.set(key, { document, figures: new Set([figures]), ...(before && { former: before.figures }) });
    }
    if (isLong && !FIRST_PERSON.test(text)) {
      const longText = `${words}\n${figures}`;
      isRepeat ||= !before && longTexts.has(longText);
      longTexts.add(longText);
    }
    if (!isRepeat) kept.push(statement);
  }
  return kept;
}
