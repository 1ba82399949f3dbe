// Plain text, whether its paragraphs are wrapped or each on one line.

import { isReleaseLine } from "./changelog.js";
import { type Content, type Part, plain, rowText } from "./content.js";
import { wordCount } from "./sentences.js";

export const BULLET = /^\s*(?:[-*+–]\s+|[•◦▪■●○‣·\uf0b7\uf0a7]\s*)/;
export const NUMBERED = /^\s*\d{1,2}[.)]\s+/;
export const SENTENCE_END = /[.!?:;。]["'”’)]*$/;
const RULE = /^\s*([-=~*_^#])\1{2,}\s*$/;
const HASH_HEADING = /^(#{1,6}) +(.+)/;
/** Nobody wraps text to lines longer or shorter than these. */
const MAX_WRAP_CHARS = 132;
const MIN_WRAP_CHARS = 50;
const MAX_HEADING_WORDS = 12;
const FIELD = /^\p{Lu}[\p{L} ]{1,20}: /u;

/** A short line in title case or capitals, with no sentence's ending. */
export function looksLikeHeading(line: string): boolean {
  if (wordCount(line) > MAX_HEADING_WORDS || /[.,:;!?]$|\t|: |[$%]/.test(line)) return false;
  return /^\p{Lu}/u.test(line) && !/(?:^| )(?!from|with)\p{Ll}{4}/u.test(line);
}

/** Whether `line` goes on from the line above, which was broken only for its width. */
function continues(above: string, line: string, width: number): boolean {
  if (BULLET.test(line) || /\S\t/.test(above) || /\S\t/.test(line)) return false;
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
  if (underline && wordCount(line) <= MAX_HEADING_WORDS && !/[.,;]$|\S\s{3}/.test(line))
    return { kind: "heading", level: underline === "=" ? 1 : 2, text: plain(line) };
  return isReleaseLine(line) ? { kind: "heading", level: 2, text: plain(line) } : undefined;
}

/** The lines between two blank lines. Those with tabs are a table's rows, under the first if that has no amounts. */
function partsOfRun(lines: string[]): Part[] {
  const width = lines.reduce((most, line) => Math.max(most, line.length), 0);
  const parts: Part[] = [];
  let open: Part | undefined;
  let columns: string[] | undefined;
  for (const [index, line] of lines.entries()) {
    if (RULE.test(line)) {
      open = undefined;
      continue;
    }
    const heading = headingAt(lines, index);
    const cells = line.trim().split(/\t+/).map(plain);
    const next = lines[index + 1];
    if (heading) {
      parts.push(heading);
      open = undefined;
    } else if (open && continues(lines[index - 1] ?? "", line, width)) {
      open.text += `${/\p{L}-$/u.test(open.text) ? "" : " "}${plain(line)}`;
    } else if (cells.length > 1 && !BULLET.test(line) && !NUMBERED.test(line)) {
      const isHeader =
        !columns &&
        next?.includes("\t") &&
        cells.every((cell) => !/^[$(]*[\d,.]+[)%]*$/.test(cell) || /^\d{4}$/.test(cell));
      // The column of row names often has no name of its own.
      const names = columns?.length === cells.length - 1 ? ["", ...columns] : columns;
      const text = rowText(cells, names?.length === cells.length ? names : []);
      parts.push({ kind: isHeader ? "code" : "text", text });
      columns ??= isHeader ? cells : [];
      open = undefined;
    } else {
      const text = plain(line.replace(BULLET, "").replace(NUMBERED, ""));
      const standsAlone = next === undefined ? index === 0 : wordCount(next) > MAX_HEADING_WORDS || BULLET.test(next);
      const isHeading = standsAlone && looksLikeHeading(line.trim()) && !(next && continues(line, next, width));
      open = isHeading ? undefined : { kind: "text", text };
      parts.push(open ?? { kind: "heading", level: 3, text });
      if (wordCount(text) > MAX_HEADING_WORDS) columns = undefined;
    }
  }
  return parts.filter(({ text }) => text);
}

export function textContent(source: string): Content {
  const runs = source.split(/\n\s*\n|\f/).map((run) => run.split("\n").map((line) => line.trimEnd()));
  return { parts: runs.flatMap((lines) => partsOfRun(lines.filter(Boolean))) };
}
