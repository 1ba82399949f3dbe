// Splits a filing into its items. The same words also stand in its table of contents, page headers and references.
import { at } from "../../../support/lists.js";
import type { Span } from "../filing.js";
import { findHeadings, type Heading, textStart, withParts } from "./headings.js";
import { canonicalItem, itemRank } from "./item-numbers.js";

/** The most text between two rows of a table of contents. */
const CONTENTS_GAP_CHARS = 1000;
const CONTENTS_ROWS = 3;
/** The end of a sentence that isn't dot leaders, or an answer such as "None". */
const SENTENCE = /\p{Ll}{2}[^\n.]{0,20}\.(?:\s|$)(?![\s.]*\.)|^\W*(?:none|not applicable|n\/a)\b/iu;
/** Page furniture: "PART II", "Table of Contents", a page number, a running "Item 7", or a rule. */
const FURNITURE = /^(?:part [IV]+\b.{0,40}|table of contents|[-\s]*\d{1,3}[-\s]*|items? [\dA-C, ]+|[\W_]*)$/i;
const SIGNATURES = /\n[ \t]*SIGNATURES?\s+Pursuant|\n[ \t]*SIGNATURES[ \t]*\n/i;

const firstRank = ({ items }: Heading): number => itemRank(at(items, 0));
const lastRank = ({ items }: Heading): number => Math.max(...items.map(itemRank));

/** Leaves out tables of contents and cross-reference indexes: close rows, in order, mostly with page numbers. */
function withoutContents(headings: Heading[], text: string): Heading[] {
  const runs: Heading[][] = [];
  for (const heading of headings) {
    const last = runs.at(-1)?.at(-1);
    const follows = last && firstRank(heading) > firstRank(last) && heading.start - last.end < CONTENTS_GAP_CHARS;
    if (follows) runs.at(-1)?.push(heading);
    else runs.push([heading]);
  }
  return runs.flatMap((run) => {
    const paged = run.filter((heading) => heading.paged).length;
    if (run.length >= CONTENTS_ROWS && paged > run.length / 2) return [];
    return run.filter(({ paged, end }) => !paged || /^[ .]*\n/.test(text.slice(end, end + 8)));
  });
}

/** The weight of a heading that has a title, is alone on its line and has sentences below. */
const SURE = 8;

function weightOf(heading: Heading, below: string): number {
  return 1 + 4 * Number(heading.titled) + 2 * Number(SENTENCE.test(below)) + Number(heading.alone);
}

type Subsequence = { total: number; headings: Heading[] };

/** The heaviest subsequence of headings in item order. On a tie the first wins, since page headers repeat it. */
function inOrder(weighed: { heading: Heading; weight: number }[]): Heading[] {
  const empty: Subsequence = { total: 0, headings: [] };
  const bestEndingAt = new Map<number, Subsequence>();
  const bestBelow = (rank: number): Subsequence =>
    [...bestEndingAt].reduce((best, [last, chain]) => (last < rank && chain.total > best.total ? chain : best), empty);
  for (const { heading, weight } of weighed) {
    const { total, headings } = bestBelow(firstRank(heading));
    if (total + weight <= (bestEndingAt.get(lastRank(heading))?.total ?? 0)) continue;
    bestEndingAt.set(lastRank(heading), { total: total + weight, headings: [...headings, heading] });
  }
  return bestBelow(Infinity).headings;
}

/** Where an item's text ends: before the page furniture between its last words and the next heading. */
function textEnd(text: string, start: number, limit: number): number {
  let end = limit;
  while (end > start) {
    const lineStart = Math.max(start, text.lastIndexOf("\n", end - 1));
    if (end - lineStart > 200 || !FURNITURE.test(text.slice(lineStart, end).trim())) break;
    end = lineStart;
  }
  return start + text.slice(start, end).trimEnd().length;
}

/** A passage without the rule or stop that ended its heading, and the page numbers after its last words. */
export function withoutFurniture(passage: string): string {
  const start = textStart(passage, 0);
  return passage.slice(start, textEnd(passage, start, passage.length));
}

/** An item with no text is left out. `listed` are the headings that are rows of a table of contents or of an index. */
export function splitItems(text: string, isQuarterly = false): { items: Record<string, Span>; listed: Heading[] } {
  const allHeadings = findHeadings(text, isQuarterly);
  const headings = isQuarterly ? withParts(allHeadings, text) : allHeadings;
  const candidates = withoutContents(headings, text);
  const weighed = candidates.map((heading, index) => {
    // Skips a running page header, which may come right under a heading.
    const next = candidates.slice(index + 1, index + 4).find(({ titled }) => titled)?.start ?? text.length;
    return { heading, weight: weightOf(heading, text.slice(textStart(text, heading.end), next).slice(0, 4000)) };
  });
  const chosen = inOrder(weighed);
  // Some filings put an item out of its order, such as the statements after the exhibits.
  for (const { heading } of weighed.filter(({ weight }) => weight === SURE)) {
    if (!chosen.some(({ items }) => items.some((item) => heading.items.includes(item)))) chosen.push(heading);
  }
  chosen.sort((a, b) => a.start - b.start);

  const spans: Record<string, Span> = {};
  for (const [index, heading] of chosen.entries()) {
    const next = chosen[index + 1]?.start;
    const start = Math.min(textStart(text, heading.end), next ?? Infinity);
    const signatures = next === undefined ? text.slice(start).search(SIGNATURES) : -1;
    const end = textEnd(text, start, next ?? (signatures < 0 ? text.length : start + signatures));
    for (const item of end > start ? heading.items : []) spans[canonicalItem(item)] = [heading.start, start, end];
  }
  const kept = new Set(candidates);
  return { items: spans, listed: headings.filter((heading) => !kept.has(heading)) };
}
