// Finds the text that a pointer leads to, in the main document or in an exhibit.
import { type Range, type Section, sectionTitled, titleKey } from "./outline.js";
import type { Pointer } from "./parse-pointer.js";
import type { Report } from "./report-search.js";

/** An item's topic, which decides how its text is searched for. */
export type Subject = Section | "business" | "market risk" | "other";

export interface Region {
  report: Report;
  range: Range;
  /** The exhibit's type, such as EX-13. Undefined in the main document. */
  exhibit?: string;
}

const PAGE_CHARS = 4000;
const MARKET_RISK_TITLE = /^(?:[a-z]+ ){0,6}market risks?(?: [a-z]+){0,3}$|^(?:financial )?risk management$/;
const MARKET_RISK_TOPIC = /risk|rate|currenc|exchange|commodit|sensitiv|derivativ|hedg|price|instrument/;

/** Whether a real item on this subject always takes more than a page. */
export function isLong(subject: Subject): boolean {
  return ["discussion", "statements", "risks", "business"].includes(subject);
}

type Search = (region: Region) => Range | Range[] | undefined;

/** The searches by heading that apply to a pointer, the most reliable first. */
function searches({ captions, notes, into }: Pointer, subject: Subject): Search[] {
  const topic = subject === "market risk" ? MARKET_RISK_TOPIC : undefined;
  const keys = captions.map(titleKey).filter((key) => key && !sectionTitled(key) && (topic?.test(key) ?? true));
  const captioned = keys.map(
    (key): Search =>
      ({ report, range }) =>
        isLong(subject) ? report.captioned(key, range) : report.passage((title) => title === key, topic, range),
  );
  const noted: Search = ({ report, range }) => notes.flatMap((note) => report.note(note, range) ?? []);
  switch (subject) {
    case "business":
      return captioned;
    case "other":
      // A caption cited with a note is that note's title, and may occur elsewhere too.
      return notes.length > 0 ? [noted] : captioned;
    case "market risk":
      return [
        ...captioned,
        ({ report, range }) => report.passage((title) => MARKET_RISK_TITLE.test(title), topic, range),
        noted,
      ];
    case "statements":
      // A 10-K whose statements are in an exhibit may still hold parent-only statements, but then has no MD&A.
      return [
        ({ report, range, exhibit }) =>
          exhibit || into === "this" || report.section("discussion", range) ? report.statements(range) : [],
      ];
    default:
      return [({ report, range }) => report.section(subject, range), ...captioned];
  }
}

function pagesIn({ report, exhibit }: Region, { pages, into }: Pointer, isSure: boolean): Range[] | undefined {
  // The 10-K's page 40 is not the annual report's page 40.
  const mayUseFooters = exhibit || into === "this" || isSure;
  return report.pages().find(pages, true) ?? (mayUseFooters ? report.pages().find(pages, false) : undefined);
}

function textOf({ text }: Report, ranges: Range[]): string {
  return ranges.map(({ start, end }) => text.slice(start, end).trim()).join("\n\n");
}

/** Yields the candidate texts, the likeliest first. `regions` are in that order too. */
export function* resolvePointer(pointer: Pointer, subject: Subject, regions: Region[]): Generator<string> {
  // One page of a long item is only where it begins.
  const spansPages = pointer.pages.some(({ first, last }) => last > first);
  for (const search of searches(pointer, subject)) {
    for (const region of regions) {
      const ranges = [search(region) ?? []].flat();
      const start = ranges[0]?.start;
      if (start === undefined) continue;
      // An exhibit's pagination often differs from the printed report's, so pages count only if they hold the heading.
      const [first, ...rest] = (spansPages && isLong(subject) && pagesIn(region, pointer, true)) || [];
      if (first && start >= first.start && start < first.end && start - first.start < PAGE_CHARS)
        yield textOf(region.report, [{ ...first, start }, ...rest]);
      else if (first && rest.some((range) => start >= range.start && start < range.end))
        yield textOf(region.report, [first, ...rest]);
      yield textOf(region.report, ranges);
    }
  }
  // An exhibit other than the annual report may be nothing but the item, as Exhibit 95 is for mine safety.
  const isWhole =
    !isLong(subject) && !pointer.isNarrow && pointer.pages.length === 0 && !pointer.exhibit?.startsWith("13");
  const named = regions.find(({ exhibit }) => `${exhibit}.`.startsWith(`EX-${pointer.exhibit}.`));
  if (isWhole && named) yield named.report.text;
  if (pointer.pages.length === 0 || (isLong(subject) && !spansPages)) return;
  for (const region of new Map(regions.map((region) => [region.report, region])).values()) {
    const text = textOf(region.report, pagesIn(region, pointer, false) ?? []);
    const key = pointer.captions.length > 0 ? titleKey(text) : "";
    if (pointer.captions.length === 0 || pointer.captions.some((caption) => key.includes(titleKey(caption))))
      yield text;
  }
}
