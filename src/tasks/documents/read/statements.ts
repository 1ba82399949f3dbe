// A document as statements, which are studied and retrieved, and as passages, which are trained on as text.

import { uniqBy } from "es-toolkit";
import type { Provenance, TextLine } from "../../../core/rows.js";
import type { Statement } from "../../../core/statements.js";
import { digest } from "../../../support/files/hash.js";
import type { Block, Document } from "../document.js";
import { clausesOf, sentencesOf, wordCount } from "./sentences.js";

const MAX_STATEMENT_WORDS = 70;
const MIN_STATEMENT_WORDS = 3;
const PASSAGE_WORDS = 200;

/** "Owner: Ann" is short, but states something. */
function isFragment(text: string): boolean {
  return wordCount(text) < MIN_STATEMENT_WORDS && !/\p{L}: \S/u.test(text);
}

/** Joins a list of fragments to the line that leads into it: "It runs on: Linux, macOS". */
function withListsJoined(blocks: Block[]): Block[] {
  const joined: Block[] = [];
  let leadIn: Block | undefined;
  for (const block of blocks) {
    if (block.passagesOnly) {
      leadIn = undefined;
    } else if (leadIn && leadIn.section === block.section && isFragment(block.text) && !block.text.endsWith(":")) {
      leadIn.text += `${/[:,;]$/.test(leadIn.text) ? "" : ","} ${block.text}`;
    } else {
      const copy = { ...block };
      joined.push(copy);
      leadIn = block.text.endsWith(":") ? copy : undefined;
    }
  }
  return joined;
}

/** A fragment joins the sentence before it, or the next one if it comes first. One that stands alone is left out. */
function withFragmentsJoined(sentences: string[]): string[] {
  const joined: string[] = [];
  for (const sentence of sentences) {
    const last = joined.at(-1);
    if (last && (isFragment(sentence) || isFragment(last))) joined[joined.length - 1] = `${last} ${sentence}`;
    else joined.push(sentence);
  }
  return joined.filter((sentence) => !isFragment(sentence) && /\p{L}/u.test(sentence));
}

/** An id is the document's, with a hash of the section and the text, so that no other text changes it. */
export function statementsOf({ id: document, title, date, blocks }: Document): Statement[] {
  const statements = withListsJoined(blocks).flatMap(({ section, text }) =>
    withFragmentsJoined(sentencesOf(text))
      .flatMap((sentence) => clausesOf(sentence, MAX_STATEMENT_WORDS))
      .map((clause) => ({
        id: `${document}#${digest([section, clause]).slice(0, 12)}`,
        document,
        title,
        date,
        ...(section && { section }),
        content_split: clause,
      })),
  );
  return uniqBy(statements, ({ id }) => id);
}

/** A block that is too long for one passage is cut between sentences, or code between lines. */
function piecesOf({ text, passagesOnly }: Block, maxWords: number): string[] {
  if (wordCount(text) <= maxWords) return [`\n${text}`];
  const units = (passagesOnly ? text.split("\n") : sentencesOf(text)).flatMap((unit) => clausesOf(unit, maxWords));
  return units.map((unit, index) => `${passagesOnly || index === 0 ? "\n" : " "}${unit}`);
}

/**
 * The whole text, in passages of at most `maxWords` besides their headings. Each opens with the title and date, and
 * names its section. With `Infinity`, the one passage is the whole document.
 */
export function passagesOf(
  { id: document, title, date, blocks }: Document,
  maxWords = PASSAGE_WORDS,
): (TextLine & Provenance & { id: string })[] {
  const passages: { text: string; words: number; section?: string | undefined }[] = [];
  for (const block of blocks) {
    for (const piece of piecesOf(block, maxWords)) {
      const words = wordCount(piece);
      let passage = passages.at(-1);
      if (!passage || passage.words + words > maxWords) {
        passage = { text: "", words: 0 };
        passages.push(passage);
      }
      const opensSection = block.section && block.section !== passage.section;
      passage.text += opensSection ? `\n\n${block.section}\n${piece.slice(1)}` : piece;
      passage.words += words;
      passage.section = block.section;
    }
  }
  return passages.map(({ text }, index) => ({
    id: `${document}#${index + 1}`,
    document,
    title,
    date,
    content_split: `${title} (${date})\n\n${text.trim()}`,
  }));
}
