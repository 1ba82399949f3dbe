// Which part of a quarterly report each heading is in.
import { bisectRight } from "d3-array";
import type { Heading } from "./headings.js";
import { PART_II } from "./numbers.js";

const PART = /^[ \t#*]{0,80}PART[ \t]{1,20}(II|2|I|1)\b(?![ \t]{0,5},|[ \t]{1,5}(?:of|and)\b)/gim;
const TITLE_OF_PART_I = /statements|discussion|analysis|quantitative|qualitative|controls|procedures/i;
const DISCUSSION_AS_ITEM_2 = /(?:^|[\n.])[ \t]{0,80}item\s{1,20}2[\s.:\-–—]{1,20}management['’]?s?\s+discussion/i;
const ANNUAL_ITEM = /\bitem\s{1,20}(?:7|2[\s.:\-–—]{1,20}(?:description\s+of\s+)?propert)/i;

/** For a text whose form isn't stated. */
export function looksQuarterly(text: string): boolean {
  const discussion = text.search(DISCUSSION_AS_ITEM_2);
  return discussion >= 0 && !ANNUAL_ITEM.test(text.slice(0, discussion));
}

/** Marks every item of Part II. A title tells the part, and otherwise the last "PART" above does. */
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
