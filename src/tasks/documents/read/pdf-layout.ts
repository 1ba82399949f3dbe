// Rebuilds headings, paragraphs and table rows from where a PDF's lines stand.

import { greatest, max, quantile, rollups } from "d3-array";
import { maxBy, sumBy } from "es-toolkit";
import { at } from "../../../support/lists.js";
import { type Part, plain, rowText } from "./content.js";
import { lineJoiner } from "./hyphens.js";
import { wordCount } from "./sentences.js";
import { BULLET, looksLikeHeading, NUMBERED, SENTENCE_END } from "./text.js";

interface Cell {
  text: string;
  left: number;
  right: number;
}

/** Lengths are in points, from the page's top left corner. */
export interface Line {
  page: number;
  pageHeight: number;
  baseline: number;
  size: number;
  fonts: Set<string>;
  isCode: boolean;
  /** The pieces that wide gaps part. Prose has one. */
  cells: Cell[];
}

const MAX_HEADING_WORDS = 30;
/** A shorter line wasn't wrapped, even if it is the widest on its page. */
const MIN_WRAPPED_CHARS = 25;
/** How many lines before and after a line show the width of its column. */
const NEIGHBOURS = 40;
/** A line of a table of contents. */
const LEADER = /(?:\. ?){5}\s*\w+$/;

export function lineText({ cells }: Line): string {
  return cells.map(({ text }) => text).join(" ");
}

function leftOf({ cells }: Line): number {
  return at(cells, 0).left;
}

function rightOf({ cells }: Line): number {
  return at(cells, cells.length - 1).right;
}

/** The value that most of the text has. */
function usual<Value>(lines: Line[], featureOf: (line: Line) => Value): Value | undefined {
  const totals = rollups(lines, (group) => sumBy(group, (line) => lineText(line).length), featureOf);
  return greatest(totals, ([, chars]) => chars)?.[0];
}

/** The size of the prose, or of the code where a document is all in a typewriter's font. */
export function bodySizeOf(lines: Line[]): number {
  const sizeOf = ({ size }: Line): number => size;
  const prose = lines.filter(({ isCode }) => !isCode);
  return usual(prose, sizeOf) ?? usual(lines, sizeOf) ?? 0;
}

export function isLarge({ size }: Line, bodySize: number): boolean {
  return size > 1.12 * bodySize;
}

function isListItem(line: Line): boolean {
  return BULLET.test(lineText(line)) || NUMBERED.test(lineText(line));
}

function isRow(line: Line): boolean {
  return line.cells.length > (isListItem(line) ? 2 : 1);
}

/** The distance between the lines of a paragraph, in multiples of the font's size. */
function leadingOf(lines: Line[]): number {
  const steps = lines.slice(1).map((line, index) => (line.baseline - at(lines, index).baseline) / line.size);
  const inSentences = steps.filter((step, index) => {
    const [above, below] = [lineText(at(lines, index)), lineText(at(lines, index + 1))];
    return step > 0.9 && step < 2.6 && !SENTENCE_END.test(above) && /^\p{Ll}/u.test(below);
  });
  return quantile(inSentences, 0.4) ?? 1.3;
}

/** Whether a line is too full to have taken the first word of the next. */
function isFull(lines: Line[], index: number): boolean {
  const line = at(lines, index);
  const { length } = lineText(line);
  const [nextWord = ""] = lineText(at(lines, index + 1)).split(" ", 1);
  const reach = rightOf(line) + ((nextWord.length + 4) * (rightOf(line) - leftOf(line))) / length;
  const edgeWithin = (distance: number): number => {
    const near = lines.slice(Math.max(0, index - distance), index + distance + 1);
    const column = near.filter((other) => !other.isCode && Math.abs(leftOf(other) - leftOf(line)) < 8 * line.size);
    return max(column, rightOf) ?? 0;
  };
  if (length < MIN_WRAPPED_CHARS) return false;
  // A narrow column may stand under wide text. Its own lines then end together.
  const endsWithNeighbour = [lines[index - 1], lines[index + 1]].some(
    (other) => other && Math.abs(rightOf(other) - rightOf(line)) < 0.1 * line.size,
  );
  return endsWithNeighbour || reach >= edgeWithin(NEIGHBOURS);
}

/** Whether the line after `index` goes on with its paragraph. */
function isContinued(lines: Line[], index: number, leading: number, bodySize: number): boolean {
  const above = at(lines, index);
  const line = at(lines, index + 1);
  const step = (line.baseline - above.baseline) / Math.max(line.size, above.size);
  const isNewColumn = line.page !== above.page || step < 0;
  const isAdjacent = !isNewColumn && step < 1.25 * leading;
  const isSameSize = Math.abs(line.size - above.size) < 0.08 * line.size;
  if (isRow(above) || isRow(line) || BULLET.test(lineText(line)) || LEADER.test(lineText(above))) return false;
  if (above.isCode && line.isCode) return true;
  if (!isSameSize && !above.isCode && !line.isCode) return false;
  if (isLarge(above, bodySize)) return isAdjacent && isSameSize;
  const hasEnded = SENTENCE_END.test(lineText(above));
  if (hasEnded && (isListItem(line) || line.isCode)) return false;
  if (!isAdjacent && (!isNewColumn || hasEnded)) return false;
  return /\p{L}[-‐\u00ad]$/u.test(lineText(above)) || isFull(lines, index);
}

/** Each cell takes the name of the header's cell that it overlaps most. */
function rowUnder(header: Line | undefined, { cells }: Line): string {
  const names = cells.map((cell) => {
    const overlap = ({ left, right }: Cell): number => Math.min(right, cell.right) - Math.max(left, cell.left);
    const column = maxBy(header?.cells ?? [], overlap);
    return column && overlap(column) > -2 * (header?.size ?? 0) ? column.text : "";
  });
  return rowText(
    cells.map(({ text }) => text),
    names,
  );
}

export function partsOfLines(drawn: Line[]): Part[] {
  const isTyped = drawn.every(({ isCode }) => isCode);
  const lines = isTyped ? drawn.map((line) => ({ ...line, isCode: false })) : drawn;
  const prose = lines.filter(({ isCode }) => !isCode);
  const bodySize = bodySizeOf(lines);
  const bodyFont = usual(prose, ({ fonts }) => [...fonts][0]) ?? "";
  const leading = leadingOf(lines);
  const join = lineJoiner(lines.map(lineText));
  const sizes = [...new Set(prose.map(({ size }) => size))].sort((a, b) => b - a);

  const paragraphs: Line[][] = [];
  for (const [index, line] of lines.entries()) {
    if (index > 0 && isContinued(lines, index - 1, leading, bodySize)) paragraphs.at(-1)?.push(line);
    else paragraphs.push([line]);
  }

  let header: Line | undefined;
  const parts = paragraphs.map((paragraph, index): Part => {
    const first = at(paragraph, 0);
    const texts = paragraph.map(lineText);
    const text = plain(join(texts));
    const level = sizes.indexOf(first.size) + 1;
    const isCode = paragraph.every((line) => line.isCode);
    if (isCode || LEADER.test(text)) return { kind: "code", text: texts.join("\n") };
    if (isLarge(first, bodySize) && wordCount(text) <= MAX_HEADING_WORDS) return { kind: "heading", level, text };
    if (isRow(first)) {
      const opensTable = !paragraphs[index - 1]?.some(isRow) && paragraphs[index + 1]?.some(isRow);
      if (opensTable)
        header = first.cells.some((cell) => /^[$(]*(?!\d{4}$)[\d,.]+[)%]*$/.test(cell.text)) ? undefined : first;
      return header === first ? { kind: "code", text } : { kind: "text", text: plain(rowUnder(header, first)) };
    }
    header = undefined;
    const isBoldHeading = paragraph.length === 1 && !first.fonts.has(bodyFont) && looksLikeHeading(text);
    if (isBoldHeading) return { kind: "heading", level: level + 1, text };
    return { kind: "text", text: text.replace(BULLET, "").replace(NUMBERED, "") };
  });
  return parts.filter(({ text }) => text);
}
