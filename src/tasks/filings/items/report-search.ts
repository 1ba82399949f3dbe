// Finds what a pointer names in one document: a main section, a passage under a caption, or a note.
import { bisector, group } from "d3-array";
import { once } from "es-toolkit";
import {
  findSectionHeadings,
  type Line,
  linesOf,
  type Range,
  type Section,
  type SectionHeading,
  sectionOpening,
} from "./outline.js";
import { Pages } from "./pages.js";

/** The MD&A never has these as subheadings, though it may have "Balance Sheet" or "Selected Financial Data". */
const ENDS_DISCUSSION: Section[] = ["assurance", "notes", "closing"];
/** A statement or a table of figures has fewer letters than this. */
const TABLE_LETTERS = 6000;
const OPENING_LINES = 60;
/** Three lower-case words in a row, or the end of a sentence. */
const PROSE = /(?:\b\p{Ll}{2,}[, ]+){3}|\p{Ll}{2}[%\d ]{0,8}\.$/u;
const FIGURE = /\d,\d{3}|\$ {0,20}\d|\t\(?\d.{0,20}\t/;
const ITEM_ROW = /^item\s+\d\d?[a-c]?\b\W/i;
/** A note's heading: "Note 7. Debt", "(7) Debt", or "Note G" alone. */
const NOTE = /^(note\s+)?\(?(\d\d?|[A-Z])[\s.:)\-–—]+(?=["“]?\p{Lu})|^(note\s+)(\d\d?|[A-Z])\W*$/iu;

const byStart = bisector((range: Range) => range.start);

function inside<Part extends Range>(parts: Part[], { start, end }: Range): Part[] {
  return parts.slice(byStart.left(parts, start), byStart.left(parts, end));
}

const isRow = (line: Line | undefined): boolean => !line || line.paged || ITEM_ROW.test(line.text);

export class Report {
  private readonly lines = once(() => linesOf(this.text));
  private readonly headings = once(() => findSectionHeadings(this.lines()));
  private readonly linesByTitle = once(() => group(this.lines(), ({ title }) => title));
  readonly pages = once(() => new Pages(this.lines(), this.text.length));

  constructor(readonly text: string) {}

  /** Whether a heading is only an entry in a list of the report's sections. */
  private isListed({ section, below }: Pick<SectionHeading, "section" | "below">): boolean {
    const next = this.lines().slice(below, below + OPENING_LINES);
    if (ITEM_ROW.test(next[0]?.text ?? "")) return true;
    // A table has no prose, so only the line right below can tell.
    if (section === "selected") return Boolean(next[0]?.paged && sectionOpening(next[0]));
    const prose = next.findIndex((line) => !line.paged && PROSE.test(line.text.slice(0, 400)) && !sectionOpening(line));
    const others = next.slice(0, Math.max(0, prose)).map(sectionOpening);
    return prose < 0 || others.some((other) => other && other !== section && other !== "selected" && other !== "risks");
  }

  private discussionEnd(later: SectionHeading[], limit: number): number {
    const stop = later.findIndex(({ section }) => ENDS_DISCUSSION.includes(section));
    let end = later[stop]?.start ?? limit;
    // The statements may come before the auditor's report and the notes: tables, one close upon another.
    for (const { section, start } of later.slice(0, stop < 0 ? undefined : stop).reverse()) {
      if (section === "discussion" || section === "risks") break;
      if (this.text.slice(start, end).replace(/\P{L}+/gu, "").length > TABLE_LETTERS) break;
      end = start;
    }
    return end;
  }

  /** Includes the auditor's report and the notes. Some reports put the MD&A between the statements and the notes. */
  statements(within: Range): Range[] {
    const discussion = this.section("discussion", within);
    const marks = inside(this.headings(), within).filter(
      ({ start }) => !discussion || start < discussion.start || start >= discussion.end,
    );
    const lines = this.lines();
    const heads = marks.filter(({ section, below }) => section === "statements" && !sectionOpening(lines[below]));
    const hasFigures = ({ below }: SectionHeading): boolean => {
      const next = lines.slice(below, below + 12);
      const figure = next.findIndex(({ text }) => FIGURE.test(text));
      return figure >= 0 && !next.slice(0, figure).some(sectionOpening);
    };
    // A list of the statements has their titles too, but no figures.
    const first = heads.find(hasFigures) ?? heads.find(({ below }) => !lines[below]?.paged);
    if (!first) return [];
    const isPart = ({ section }: SectionHeading): boolean => ["statements", "notes", "assurance"].includes(section);
    const before = marks.slice(0, marks.indexOf(first));
    const later = marks.slice(marks.indexOf(first));
    const opening = before.slice(before.findLastIndex((mark) => !isPart(mark)) + 1);
    const { start } = opening.find((mark) => mark.section === "assurance" && !this.isListed(mark)) ?? first;
    const notes = later.findIndex(({ section }) => section === "notes");
    const end =
      later.slice(Math.max(0, notes)).find((mark) => !isPart(mark) && mark.section !== "risks")?.start ?? within.end;
    const gap = later.find(({ section }) => section === "discussion");
    if (!discussion || !gap || gap.start >= end) return [{ start, end }];
    return [
      { start, end: gap.start },
      { start: discussion.end, end },
    ];
  }

  /** The text under the first heading of a main section. Its page headers may repeat that heading. */
  section(wanted: Exclude<Section, "statements">, within: Range): Range | undefined {
    const marks = inside(this.headings(), within);
    const place = marks.findIndex((mark) => mark.section === wanted && !this.isListed(mark));
    const heading = marks[place];
    const later = marks.slice(place + 1);
    if (!heading) return undefined;
    if (wanted === "discussion") return { start: heading.end, end: this.discussionEnd(later, within.end) };
    const isPart = (section: Section): boolean =>
      section === wanted || (wanted === "controls" && section === "assurance");
    return { start: heading.end, end: later.find(({ section }) => !isPart(section))?.start ?? within.end };
  }

  /** A section under a title that the company chose. It runs to the next main section. */
  captioned(key: string, within: Range): Range | undefined {
    const lines = this.lines();
    const line = inside(lines, within).find(
      ({ title, paged, start }) =>
        title === key && !paged && !this.isListed({ section: "discussion", below: byStart.right(lines, start) }),
    );
    const later = line ? inside(this.headings(), { ...within, start: line.end }) : [];
    return line && { start: line.end, end: this.discussionEnd(later, within.end) };
  }

  private isSubheading({ title, text }: Line, next: Line | undefined): boolean {
    if (!title || text.length > 90 || /\t| {3}|[.:\d]$|^\P{Lu}/u.test(text)) return false;
    const isTitleCase = !/\b\p{Ll}{5}/u.test(text) || text.split(" ").length <= 5;
    // A page's header is no subheading, and neither is a table's caption.
    const isPageHeader = (this.linesByTitle().get(title)?.length ?? 0) >= 4;
    return isTitleCase && !isPageHeader && !/\t| {3}|^\p{Ll}/u.test(next?.text.slice(0, 200) ?? "");
  }

  /** From a subheading to the next. Text has no heading levels, so later subheadings on the same `topic` are included. */
  passage(isTitle: (title: string) => boolean, topic: RegExp | undefined, within: Range): Range | undefined {
    const lines = inside(this.lines(), within);
    const first = lines.findIndex(
      ({ title, paged }, place) => title && !paged && isTitle(title) && !isRow(lines[place + 1]),
    );
    const heading = lines[first];
    if (!heading) return undefined;
    const next = lines.find(
      (line, place) => place > first + 1 && !topic?.test(line.title) && this.isSubheading(line, lines[place + 1]),
    );
    const main = inside(this.headings(), { ...within, start: heading.end }).find(({ section }) =>
      ["assurance", "closing"].includes(section),
    );
    return { start: heading.end, end: Math.min(next?.start ?? within.end, main?.start ?? within.end) };
  }

  /** A note to the statements, by its number or letter, with its heading. */
  note(label: string, within: Range): Range | undefined {
    const marks = inside(this.headings(), within);
    const notes = marks.find((mark) => mark.section === "notes" && !this.isListed(mark));
    const headings = inside(this.lines(), { ...within, start: notes?.start ?? within.start }).flatMap((line) => {
      const [, word = "", number, wordAlone = "", alone] = line.text.match(NOTE) ?? [];
      const isHeading = line.text.length <= 150 && !line.paged && !/\t.*\t/.test(line.text);
      const rest = line.text.slice(0, 150).replace(NOTE, "");
      // Without the word "Note", a number may as well begin a footnote or a sentence.
      const isPlain = notes && !/\.$/.test(rest) && rest.split(" ").length <= 9;
      const isWorded = word + wordAlone !== "" && !/^\p{Ll}|["”],? \p{Ll}/u.test(rest);
      const noteLabel = number ?? alone;
      return noteLabel && isHeading && (isWorded || isPlain) ? { ...line, label: noteLabel, isWorded } : [];
    });
    const isWorded = headings.some((heading) => heading.isWorded && heading.label === label);
    const alike = headings.filter((heading) => heading.isWorded === isWorded);
    const heading = alike.find((line) => line.label === label && (isWorded || /^\P{Ll}*\p{Lu}/u.test(line.text)));
    if (!heading) return undefined;
    const following = /\d/.test(label) ? String(Number(label) + 1) : String.fromCharCode(label.charCodeAt(0) + 1);
    const next = alike.find((line) => line.label === following && line.start > heading.start);
    const main = marks.find(
      ({ section, start }) => start > heading.start && !["notes", "statements"].includes(section),
    );
    return { start: heading.start, end: next?.start ?? main?.start ?? within.end };
  }
}
