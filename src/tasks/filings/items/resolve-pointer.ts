// The text that a pointer leads to, in the filing's own document or in an exhibit.
import { type Range, type Section, sectionTitled, titleKey } from "./outline.js";
import type { Pointer } from "./parse-pointer.js";
import type { Report } from "./report-search.js";

/** What an item is about, as far as that helps to find it. */
export type Subject = Section | "business" | "market risk" | "other";

export interface Region {
  report: Report;
  range: Range;
  /** Its type, such as EX-13, if it is in an exhibit. */
  exhibit?: string;
}

const PAGE_CHARS = 4000;
const MARKET_RISK = /^(?:[a-z]+ ){0,6}market risks?(?: [a-z]+){0,3}$|^(?:financial )?risk management$/;
const OF_MARKET_RISK = /risk|rate|currenc|exchange|commodit|sensitiv|derivativ|hedg|price|instrument/;

/** No real one of these fits in a few sentences, or on one page. */
export function isLong(subject: Subject): boolean {
  return ["discussion", "statements", "risks", "business"].includes(subject);
}

type Search = (region: Region) => Range | Range[] | undefined;

/** The ways to find it by a heading, the surest first. */
function searches({ captions, notes, into }: Pointer, subject: Subject): Search[] {
  const topic = subject === "market risk" ? OF_MARKET_RISK : undefined;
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
      // A caption that comes with a note is that note's, and may stand elsewhere too.
      return notes.length > 0 ? [noted] : captioned;
    case "market risk":
      return [
        ...captioned,
        ({ report, range }) => report.passage((title) => MARKET_RISK.test(title), topic, range),
        noted,
      ];
    case "statements":
      // A 10-K whose statements are in an exhibit may still have its parent company's, but then no discussion beside them.
      return [
        ({ report, range, exhibit }) =>
          exhibit || into === "this" || report.section("discussion", range) ? report.statements(range) : [],
      ];
    default:
      return [({ report, range }) => report.section(subject, range), ...captioned];
  }
}

function pagesIn({ report, exhibit }: Region, { pages, into }: Pointer, isSure: boolean): Range[] | undefined {
  // A 10-K has a page 40 of its own, which is not the annual report's.
  const mayBeOwn = exhibit || into === "this" || isSure;
  return report.pages().find(pages, true) ?? (mayBeOwn ? report.pages().find(pages, false) : undefined);
}

function textOf({ text }: Report, ranges: Range[]): string {
  return ranges.map(({ start, end }) => text.slice(start, end).trim()).join("\n\n");
}

/** Each text that it may lead to, the likeliest first. `regions` are in that order too. */
export function* resolvePointer(pointer: Pointer, subject: Subject, regions: Region[]): Generator<string> {
  // One page of a long item is only where it begins.
  const spansPages = pointer.pages.some(({ first, last }) => last > first);
  for (const search of searches(pointer, subject)) {
    for (const region of regions) {
      const found = [search(region) ?? []].flat();
      const start = found[0]?.start;
      if (start === undefined) continue;
      // An exhibit is often paged otherwise than the printed report, so pages count only if they open with the heading.
      const [first, ...rest] = (spansPages && isLong(subject) && pagesIn(region, pointer, true)) || [];
      if (first && start >= first.start && start < first.end && start - first.start < PAGE_CHARS)
        yield textOf(region.report, [{ ...first, start }, ...rest]);
      else if (first && rest.some((range) => start >= range.start && start < range.end))
        yield textOf(region.report, [first, ...rest]);
      yield textOf(region.report, found);
    }
  }
  // An exhibit other than the annual report may be nothing but the item, as Exhibit 95 is for mine safety.
  const isWhole =
    !isLong(subject) && !pointer.isNarrow && pointer.pages.length === 0 && !pointer.exhibit?.startsWith("13");
  const named = regions.find(({ exhibit }) => `${exhibit}.`.startsWith(`EX-${pointer.exhibit}.`));
  if (isWhole && named) yield named.report.text;
  if (pointer.pages.length === 0 || (isLong(subject) && !spansPages)) return;
  for (const region of new Map(regions.map((own) => [own.report, own])).values()) {
    const text = textOf(region.report, pagesIn(region, pointer, false) ?? []);
    const key = pointer.captions.length > 0 ? titleKey(text) : "";
    if (pointer.captions.length === 0 || pointer.captions.some((caption) => key.includes(titleKey(caption))))
      yield text;
  }
}
