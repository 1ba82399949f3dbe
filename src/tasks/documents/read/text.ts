// Plain text, whether its paragraphs are wrapped or each on one line.

import { isReleaseLine } from "./changelog.js";
import { type Content, type Part, plain, rowText } from "./content.js";
import { wordCount } from "./sentences.js";

export const BULLET = /^\s*(?:(?:[-+–]|\*+)\s+|[•◦▪■●○‣·\uf0b7\uf0a7]\s*)/;
export const NUMBERED = /^\s*\d{1,2}[.)]\s+/;
export const SENTENCE_END = /[.!?:;。]["'”’)]*$/;
const RULE = /^\s*([-=~*_^#])\1{2}(?:\1|\s)*$/;
const HASH_HEADING = /^(#{1,6}) +([\p{Lu}\d[].*|v\d.*)/u;
/** Nobody wraps text to lines longer or shorter than these. */
const MAX_WRAP_CHARS = 132;
const MIN_WRAP_CHARS = 50;
const MAX_HEADING_WORDS = 12;
const CELL_GAP = /\t\s*|(?<![.!?:\s]) {3,}|(?<=[.:]) {5,}/;
const FIELD = /^\p{Lu}[\p{L} ]{1,20}: /u;

/** A short line in title case or capitals, with no sentence's ending. */
export function looksLikeHeading(line: string): boolean {
  if (wordCount(line) > MAX_HEADING_WORDS || /[.,:;!?]$|\t|: |[$%]/.test(line)) return false;
  return /^\p{Lu}/u.test(line) && !/(?:^| )(?!from|with)\p{Ll}{4}/u.test(line);
}

/** Whether `line` goes on from the line above, which was broken only for its width. */
function continues(above: string, line: string, width: number): boolean {
  if (BULLET.test(line)) return false;
  const start = line.trimStart();
  if (!SENTENCE_END.test(above) && /^\p{Ll}/u.test(start) && above.length >= MIN_WRAP_CHARS / 2) return true;
  if (NUMBERED.test(line) || (FIELD.test(line) && FIELD.test(above))) return false;
  if (BULLET.test(above) && line.search(/\S/) > above.search(/\S/)) return true;
  const [firstWord = ""] = start.split(" ", 1);
  return width <= MAX_WRAP_CHARS && above.length + firstWord.length >= 0.85 * Math.max(width, MIN_WRAP_CHARS);
}

function headingAt(lines: string[], index: number): Part | undefined {
  const line = lines[index] ?? "";
  const [, hashes, title = ""] = line.match(HASH_HEADING) ?? [];
  if (hashes) return { kind: "heading", level: hashes.length, text: plain(title) };
  const [, underline] = lines[index + 1]?.match(RULE) ?? [];
  if (underline && !RULE.test(line) && wordCount(line) <= MAX_HEADING_WORDS && !/[.,;]$|\S\s{3}/.test(line))
    return { kind: "heading", level: underline === "=" ? 1 : 2, text: plain(line) };
  return isReleaseLine(line) ? { kind: "heading", level: 2, text: plain(line) } : undefined;
}

/** A year is no amount, since it often names a column. */
export function hasAmount(cells: string[]): boolean {
  return cells.some((cell) => /^[-$€£(]*(?!(?:19|20)\d\d$)\d[\d,.]*[)%]*$/.test(cell));
}

/** Cells are parted by tabs, or by spaces that line them up. */
function cellsOf(line: string): string[] {
  return BULLET.test(line) || NUMBERED.test(line) ? [line] : line.trim().split(CELL_GAP).map(plain);
}

/** The first row names the columns, if it has no amounts. Its own line is then in passages only. */
function tableParts(rows: string[][]): Part[] {
  const [first = []] = rows;
  const hasHeader = rows.length > 1 && !hasAmount(first) && (first.length > 2 || rows.some(hasAmount));
  return rows.map((cells) => {
    if (hasHeader && cells === first) return { kind: "code", text: rowText(cells, []) };
    // The column of the rows' names often has no name itself.
    const columns = first.length === cells.length - 1 ? ["", ...first] : first;
    return { kind: "text", text: rowText(cells, hasHeader && columns.length === cells.length ? columns : []) };
  });
}

/** The lines between two blank lines. */
function partsOfRun(lines: string[]): Part[] {
  const width = lines.reduce((most, line) => Math.max(most, line.length), 0);
  const parts: Part[] = [];
  const rows: string[][] = [];
  const endTable = (): void => {
    for (const part of tableParts(rows.splice(0))) parts.push(part);
  };
  let paragraph: Part | undefined;
  for (const [index, line] of lines.entries()) {
    const heading = headingAt(lines, index);
    const cells = cellsOf(line);
    const next = lines[index + 1];
    if (RULE.test(line) || (cells.length > 1 && !heading)) {
      if (!RULE.test(line)) rows.push(cells);
      paragraph = undefined;
      continue;
    }
    endTable();
    if (paragraph && !heading && continues(lines[index - 1] ?? "", line, width)) {
      paragraph.text += `${/\p{L}-$/u.test(paragraph.text.slice(-2)) ? "" : " "}${plain(line)}`;
      continue;
    }
    const text = plain(line.replace(BULLET, "").replace(NUMBERED, ""));
    const standsAlone = next ? wordCount(next) > MAX_HEADING_WORDS || BULLET.test(next) : index === 0;
    const isHeading = standsAlone && looksLikeHeading(line.trim()) && !(next && continues(line, next, width));
    paragraph = heading || isHeading ? undefined : { kind: "text", text };
    parts.push(heading ?? paragraph ?? { kind: "heading", level: 3, text });
  }
  endTable();
  return parts.filter(({ text }) => text);
}

export function textContent(source: string): Content {
  const runs = source.split(/\n\s*\n|\f/).map((run) => run.split("\n").map((line) => line.trimEnd()));
  return { parts: runs.flatMap((lines) => partsOfRun(lines.filter(Boolean))) };
}
