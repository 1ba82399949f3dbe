// Rebuilds headings, paragraphs and table rows from where a PDF's lines stand.

import { greatest, max, quantile, rollups } from "d3-array";
import { sumBy } from "es-toolkit";
import { at } from "../../../support/lists.js";
import { type Part, plain, rowText } from "./content.js";
import { lineJoiner } from "./hyphens.js";
import { wordCount } from "./sentences.js";
import { BULLET, hasAmount, looksLikeHeading, NUMBERED, SENTENCE_END } from "./text.js";

export interface Cell {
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

function cellTexts({ cells }: Line): string[] {
  return cells.map(({ text }) => text);
}

export function lineText(line: Line): string {
  return cellTexts(line).join(" ");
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
  if (isRow(line) || BULLET.test(lineText(line)) || LEADER.test(lineText(above))) return false;
  if (isRow(above)) return isAdjacent && Math.abs(leftOf(line) - at(above.cells, above.cells.length - 1).left) < 1;
  if (above.isCode && line.isCode) return true;
  if (!isSameSize && !above.isCode && !line.isCode) return false;
  if (isLarge(above, bodySize)) return isAdjacent && isSameSize;
  const hasEnded = SENTENCE_END.test(lineText(above));
  if (hasEnded && (isListItem(line) || line.isCode)) return false;
  if (!isAdjacent && (!isNewColumn || hasEnded)) return false;
  return /\p{L}[-‐\u00ad]$/u.test(lineText(above)) || isFull(lines, index);
}

/** The name of the header's cell that each cell lies under. A cell under several, or under none, has no name. */
function columnsOf({ cells, size }: Line, header: Line | undefined): string[] {
  return cells.map((cell) => {
    const above = header?.cells.filter(
      ({ left, right }) => left < cell.right + size / 2 && right > cell.left - size / 2,
    );
    return above?.length === 1 ? at(above, 0).text : "";
  });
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
    const isBold = !first.fonts.has(bodyFont);
    const isCode = paragraph.every((line) => line.isCode);
    if (isCode || LEADER.test(text) || !/\p{L}{2}/u.test(text)) return { kind: "code", text: texts.join("\n") };
    if (isLarge(first, bodySize) && wordCount(text) <= MAX_HEADING_WORDS) return { kind: "heading", level, text };
    if (isRow(first)) {
      const [next] = paragraphs[index + 1] ?? [];
      const opensTable = !paragraphs[index - 1]?.some(isRow) && next && isRow(next);
      // A wrong name makes a false statement, so a header must be told from the rows by its font or its lack of amounts.
      if (opensTable && !hasAmount(cellTexts(first)) && (isBold || hasAmount(cellTexts(next)))) header = first;
      if (header === first) return { kind: "code", text };
      const cells = cellTexts(first);
      const wrapped = join([cells.pop() ?? "", ...texts.slice(1)]);
      return { kind: "text", text: plain(rowText([...cells, wrapped], columnsOf(first, header))) };
    }
    header = undefined;
    if (isBold && paragraph.length === 1 && looksLikeHeading(text)) return { kind: "heading", level: level + 1, text };
    return { kind: "text", text: text.replace(BULLET, "").replace(NUMBERED, "") };
  });
  return parts.filter(({ text }) => text);
}
