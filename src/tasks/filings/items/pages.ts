// A document's pages, by the numbers that are printed on them.
import { countBy } from "es-toolkit";
import type { Line, Range } from "./outline.js";

const PAGE = String.raw`(?:[A-Z]{1,3}-)?\d{1,3}(?!\d)`;
/** Such as "38 and 39, and 50 through 77" or "F-1 to F-28". */
export const PAGE_LIST = `${PAGE}(?:(?:,? (?:and|through|thru|to) (?:page )?| ?[-–—,] ?)${PAGE}){0,40}`;
const PREFIX_AND_NUMBER = /^(?:([A-Z]{1,3}) ?- ?)?(\d{1,3})$/;
const NUMBER_ALONE = /^[-–—(\s]*(?:page )?((?:[A-Z]{1,3} ?- ?)?\d{1,3})[-–—).\s]*$/i;
/** Paper reports that were typed in for EDGAR have this above each page. */
const ABOVE_PAGE = /^\W*annual report,? page (\d{1,3})\W*$/i;
const NUMBER_AND_FOOTER = /^(\d{1,3})[\s|]+(\S.*)$|^(.*[^\s|])[\s|]+(\d{1,3})$/;
const NOT_A_FOOTER = /^(?:note|item|level|tier|exhibit|table|part|schedule|phase)\b|\t.*\t|^[^\p{L}]*$/iu;
const SHORTEST_PAGE_CHARS = 40;

export interface PageRange {
  /** The F of F-1, or empty. */
  prefix: string;
  first: number;
  last: number;
}

/** A line that seems to hold a page number. */
interface Mark extends Range {
  prefix: string;
  number: number;
  isAbove: boolean;
  /** The previous page's mark, and the number of consecutive pages that end at this one. */
  previous?: Mark | undefined;
  run: number;
}

export function pageRanges(list: string): PageRange[] {
  const ranges: PageRange[] = [];
  for (const [, joint = "", prefix, digits] of list.matchAll(/(\D*?)(?:\b([A-Z]{1,3})-)?(\d{1,3})/g)) {
    const open = ranges.at(-1);
    const number = Number(digits);
    const runsOn =
      open && (/[-–—]|thr|to/i.test(joint) || (number === open.last + 1 && (prefix ?? "") === open.prefix));
    if (open && runsOn) open.last = Math.max(open.last, number);
    else ranges.push({ prefix: prefix ?? "", first: number, last: number });
  }
  return ranges;
}

function marksIn(lines: Line[]): Mark[] {
  const candidates = lines.flatMap(({ start, end, text }) => {
    const short = text.length <= 200 ? text.replace(/ +/g, " ") : "";
    const above = short.match(ABOVE_PAGE)?.[1];
    const [, left, leftWords, rightWords, right] = short.match(NUMBER_AND_FOOTER) ?? [];
    const bare = above ?? short.match(NUMBER_ALONE)?.[1];
    const [, prefix = "", digits] = (bare ?? left ?? right ?? "").match(PREFIX_AND_NUMBER) ?? [];
    const words = bare ? undefined : (leftWords ?? rightWords);
    if (!digits || (words && NOT_A_FOOTER.test(words))) return [];
    return { words, mark: { start, end, prefix, number: Number(digits), isAbove: Boolean(above), run: 1 } };
  });
  const uses = countBy(candidates, ({ words }) => `footer ${words}`);
  return candidates.flatMap(({ words, mark }) => (!words || (uses[`footer ${words}`] ?? 0) > 2 ? mark : []));
}

export class Pages {
  /** For each page, its mark that ends the longest run, since any number alone on a line might be a page number. */
  private readonly best = new Map<string, Mark>();
  private readonly marks: Mark[];

  constructor(
    lines: Line[],
    private readonly length: number,
  ) {
    this.marks = marksIn(lines);
    for (const mark of this.marks) {
      // A page of pictures may have no number.
      const before = [1, 2].map((back) => this.markOf(mark.prefix, mark.number - back, mark.isAbove));
      const [previous] = before
        .flatMap((earlier) => (earlier && mark.start - earlier.end >= SHORTEST_PAGE_CHARS ? earlier : []))
        .sort((a, b) => b.run - a.run);
      mark.previous = previous;
      mark.run = (previous?.run ?? 0) + 1;
      if (mark.run > (this.markOf(mark.prefix, mark.number, mark.isAbove)?.run ?? 0))
        this.best.set(`${mark.prefix} ${mark.number} ${mark.isAbove}`, mark);
    }
  }

  private markOf(prefix: string, number: number, isAbove: boolean): Mark | undefined {
    return this.best.get(`${prefix} ${number} ${isAbove}`);
  }

  private rangeOf({ prefix, first, last }: PageRange, isAbove: boolean): Range | undefined {
    const closing = this.markOf(prefix, last, isAbove);
    const next = this.markOf(prefix, last + 1, isAbove);
    if (!closing || (closing.run === 1 && next?.previous !== closing)) return undefined;
    let opening = closing;
    while (opening.previous && opening.previous.number >= first) opening = opening.previous;
    if (opening.number > first + 1) return undefined;
    if (isAbove) return { start: opening.end, end: next?.start ?? this.length };
    const before = opening.previous ?? this.marks.findLast(({ end, run }) => end < opening.start && run > 1);
    return { start: before?.end ?? 0, end: closing.start };
  }

  /** Undefined unless every range is found. `ofAnnualReport` counts only pages marked as "Annual Report page N". */
  find(ranges: PageRange[], ofAnnualReport: boolean): Range[] | undefined {
    const located = ranges.flatMap((range) => this.rangeOf(range, ofAnnualReport) ?? []);
    if (located.length === 0 || located.length < ranges.length) return undefined;
    const merged: Range[] = [];
    for (const range of located.sort((a, b) => a.start - b.start)) {
      const open = merged.at(-1);
      if (open && range.start <= open.end) open.end = Math.max(open.end, range.end);
      else merged.push(range);
    }
    return merged;
  }
}
