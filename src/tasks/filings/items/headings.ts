// Finds candidate item headings, and the part of a 10-Q that each is in. split-items.ts chooses among them.

import { bisectRight } from "d3-array";
import { PART_II } from "./item-numbers.js";
import { titleLength } from "./titles.js";

const AHEAD_CHARS = 400;
/** Text with lines this long on average has lost its line ends. */
const FLATTENED_LINE_CHARS = 3000;
/** What follows "Item": "7", "No. 7" or "07", or a typist's "I" or "l" for 1, but not an 8-K's "7.01". */
const NUMBER = /^\s{0,20}(?:no\.\s?)?\.?\s?(1[0-6]|0?[1-9]|[Il](?=[A-C]?\b))(?![\d]|\.\d)/i;
/** The letter in "7A", "7-A", "7(A)" or "9A(T)". */
const SUFFIX = /^(?:[ .-]{0,2}\(([A-D])\)|([ .-]?)([A-D]))(?:\s?\(T\))?/i;
/** The next item of a joint heading: " and 2", ", 7A" or " through 13". */
const JOINED =
  /^\.?\s?(?:,\s?and|,|and|&|\/|(through|to|[-–]))\s?(?:items?\s)?(1[0-6]|[1-9])([A-D](?![a-z]))?(?![\d(])/i;
const LEADING_PUNCTUATION = /^[\s.:\-–—|*_]*/;
/** These three match the text before "Item": "\nPART II, ", the end of a sentence, and "see\n". */
const LINE_START = /(?:^|\n)[ \t#*_|>]*(?:part\s+[IV]+\b[\s.,:\-–—]*)?$/i;
const SENTENCE_START = /(?:(?:[.)\d]|PART [IV]+|Contents)\s*|\p{L})$/u;
const MID_SENTENCE =
  /(?:\b(?:[Ss]ee|also|in|under|to|and|of|at|within|captioned|entitled|this|our|the)|Part [IV]+,|“|\s")[ \t]*\n[ \t]*$/;
const CONTINUED = /^[\s.:\-–—]*\(?\s?(?:continued|cont['’.]?d?\b|concluded)/i;
const SENTENCE_GOES_ON = /^[.\s]*(?:["”,;)]|\p{Ll}{2})/u;
const PAGES = String.raw`(?:pages? )?(?:[A-Z]-)?\d{1,3}(?:\s?[-–,]\s?\d{1,3})*[ \t]*`;
/** The rest of a row in a table of contents, such as "..... 12-14". */
const PAGE_NUMBER_FOLLOWS = new RegExp(
  String.raw`^(?:[^\n]{0,120}(?:\t|  |\.\.\s?)|[\s.·…_-]*)${PAGES}(?:\n|$|item|part)`,
  "i",
);

export interface Heading {
  /** More than one for a joint heading, such as "Items 1 and 2". */
  items: string[];
  /** Where its line starts, and where its title ends. */
  start: number;
  end: number;
  titled: boolean;
  /** Nothing follows it on its line. */
  alone: boolean;
  /** A page number follows, as in a table of contents. */
  paged: boolean;
}

/** The first item that a heading names. A letter after the number may be a suffix, or the start of the title. */
function firstItem(ahead: string, isQuarterly: boolean): { item: string; length: number } | undefined {
  const [matched, digits = ""] = ahead.match(NUMBER) ?? [];
  if (!matched) return undefined;
  const plain = { item: String(Number(digits) || 1), length: matched.length };
  const [suffix = "", bracketed, gap, letter = bracketed] = ahead.slice(plain.length).match(SUFFIX) ?? [];
  const lettered = { item: plain.item + (letter?.toUpperCase() ?? ""), length: plain.length + suffix.length };
  const isTitled = ({ item, length }: typeof plain): boolean =>
    titleLength(ahead.slice(length), [item], isQuarterly) > 0;
  if (isTitled(lettered)) return lettered;
  // For some years, small companies' Item 4 was the temporary 4T.
  const temporary = isQuarterly ? ahead.slice(plain.length).match(/^ ?(?:\(T\)|T\b)/)?.[0] : undefined;
  if (temporary) return { ...plain, length: plain.length + temporary.length };
  // A typist's I or l counts as 1 only if the title follows.
  if (!Number(digits)) return isTitled(plain) ? plain : undefined;
  return gap === "" && !/^\p{L}/u.test(ahead.slice(lettered.length)) ? lettered : plain;
}

/** The heading whose word "Item" ends at `from`, unless what follows makes it a mention or a page's header. */
export function headingAt(text: string, from: number, isQuarterly: boolean): Omit<Heading, "start"> | undefined {
  const ahead = text.slice(from, from + AHEAD_CHARS);
  const first = firstItem(ahead, isQuarterly);
  if (!first) return undefined;
  const items = [first.item];
  let { length } = first;
  for (let more = ahead.slice(length).match(JOINED); more; more = ahead.slice(length).match(JOINED)) {
    const [matched, isRange, number = "", letter = ""] = more;
    for (let between = Number.parseInt(items.at(-1) ?? "", 10) + 1; isRange && between < Number(number); between++) {
      items.push(String(between));
    }
    items.push(number + letter.toUpperCase());
    length += matched.length;
  }
  const rest = ahead.slice(length);
  const title = titleLength(rest, items, isQuarterly);
  const after = rest.slice(title).replace(/^[\])]/, "");
  const [line = ""] = after.split("\n", 1);
  if (CONTINUED.test(after) || /\(cont/i.test(line.slice(0, 80))) return undefined;
  if (SENTENCE_GOES_ON.test(line) || /^[\s.,:\-–—]*(?:["“]|of |in )/.test(rest.slice(0, 8))) {
    // "Item 1. Business and strategy" is still a title.
    if (!title || !/^ (?:and|&) [\p{L} ]{1,40}\.?$/u.test(line)) return undefined;
  }
  // The end of a quotation that began before it, as in “Item 7. Management’s Discussion—Outlook.”
  if (/^[^“"]{0,150}(?:”|\S"(?!\w))/.test(line)) return undefined;
  return {
    items,
    end: from + ahead.length - after.length,
    titled: title > 0,
    alone: !/[\p{L}\d]/u.test(line),
    paged: PAGE_NUMBER_FOLLOWS.test(after),
  };
}

export function findHeadings(text: string, isQuarterly: boolean): Heading[] {
  const flattened =
    text.split("\n", text.length / FLATTENED_LINE_CHARS + 2).length <= text.length / FLATTENED_LINE_CHARS + 1;
  const headings: Heading[] = [];
  for (const { 0: word, index } of text.matchAll(/I ?(?:tems?|TEMS?)|\bitems?/g)) {
    const from = Math.max(0, index - 200);
    const before = text.slice(from, index);
    const lineStart = (from > 0 ? `x${before}` : before).match(LINE_START)?.[0];
    if (lineStart === undefined && !(flattened && SENTENCE_START.test(before))) continue;
    const heading = headingAt(text, index + word.length, isQuarterly);
    if (!heading || (lineStart === undefined && !heading.titled)) continue;
    const start = index - (lineStart?.trimStart().length ?? 0);
    // A mention can begin a line too, where the line above breaks off.
    if (!MID_SENTENCE.test(text.slice(Math.max(0, start - 120), start))) headings.push({ ...heading, start });
  }
  return headings;
}

/** Where the text under a heading begins: past the stop and any underlining that end its title. */
export function textStart(text: string, headingEnd: number): number {
  const lead = text.slice(headingEnd, headingEnd + AHEAD_CHARS).match(LEADING_PUNCTUATION)?.[0] ?? "";
  // A dash right before a word is a minus or a bullet.
  return headingEnd + lead.replace(/(?<=\n)[ \t]*[-–—*][ \t]*$/, "").length;
}

/** "PART II" at the start of a line, but not "Part II, Item 1" or "Part II of". */
const PART = /^[ \t#*]{0,80}PART[ \t]{1,20}(II|2|I|1)\b(?![ \t]{0,5},|[ \t]{1,5}(?:of|and)\b)/gim;
const TITLE_OF_PART_I = /statements|discussion|analysis|quantitative|qualitative|controls|procedures/i;
const DISCUSSION_AS_ITEM_2 = /(?:^|[\n.])[ \t]{0,80}item\s{1,20}2[\s.:\-–—]{1,20}management['’]?s?\s+discussion/i;
const ITEM_7_OR_PROPERTIES = /\bitem\s{1,20}(?:7|2[\s.:\-–—]{1,20}(?:description\s+of\s+)?propert)/i;

/** Guesses whether a text with no stated form is a 10-Q, from its MD&A being Item 2. */
export function looksQuarterly(text: string): boolean {
  const discussion = text.search(DISCUSSION_AS_ITEM_2);
  return discussion >= 0 && !ITEM_7_OR_PROPERTIES.test(text.slice(0, discussion));
}

/** Prefixes the items of Part II with "II-". The title tells the part, or else the last "PART" above does. */
export function withParts(headings: Heading[], text: string): Heading[] {
  const parts = [...text.matchAll(PART)];
  const starts = parts.map(({ index }) => index);
  return headings.map((heading) => {
    const { items, titled, start, end } = heading;
    const above = parts[bisectRight(starts, start) - 1]?.[1] ?? "I";
    const isFirst = titled ? TITLE_OF_PART_I.test(text.slice(start, end)) : /^[I1]$/i.test(above);
    if (isFirst && items.every((item) => /^[1-4]$/.test(item))) return heading;
    return { ...heading, items: items.map((item) => PART_II + item) };
  });
}
