// Finds dates in names and headings, and decides which one a document has.

import { uniq, uniqBy } from "es-toolkit";
import { listed, shown } from "../../../support/words.js";
import { calendarDate } from "../../filings/dates.js";
import { parseDate } from "../../filings/tables/parse-date.js";
import type { Document } from "../document.js";

export type Dated = Pick<Document, "date" | "datedTo">;

/** A date, or why what looks like one can't be used. */
export type Finding = Dated | { fault: string };

const YEAR = "(?:19|20)\\d\\d";
const MONTH =
  "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)";
const DAY = "\\d\\d?(?:st|nd|rd|th)?";
const GAP = "[-_.,/ ]{1,2}";

/** Not within a word, a longer number or a version. "FY2019" and "2019-08-01T09:00" are allowed. */
function standalone(...patterns: string[]): RegExp {
  return new RegExp(`(?<=^|[^a-z\\d#]|fy)(?<!\\d\\.)(?:${patterns.join("|")})(?=$|[^a-z\\d]|t\\d)`, "gi");
}

const DAYS = standalone(
  `${YEAR}[-_./]\\d\\d?[-_./]\\d\\d?`,
  `${YEAR} \\d\\d \\d\\d`,
  `${YEAR}[01]\\d[0-3]\\d`,
  `${YEAR}[-_./]${MONTH}[-_./]\\d\\d?`,
  `${MONTH}${GAP}${DAY}${GAP}${YEAR}`,
  `${DAY}(?: of)?${GAP}${MONTH}${GAP}${YEAR}`,
  `\\d\\d?[-_./]\\d\\d?[-_./]${YEAR}`,
);
const MONTHS = standalone(
  `${YEAR}[-_./](?:0[1-9]|1[0-2])`,
  `${MONTH}(?:${GAP})?${YEAR}`,
  `${YEAR}${GAP}${MONTH}`,
  `(?:0[1-9]|1[0-2])[-/]${YEAR}`,
);
const QUARTERS = standalone(`${YEAR}[-_/ ]?q[1-4]`, `q[1-4][-_ ]?${YEAR}`);
const YEARS = standalone(YEAR);

export function isDated(finding: Finding | undefined): finding is Dated {
  return finding !== undefined && "date" in finding;
}

export function isDay(finding: Finding | undefined): finding is Dated {
  return isDated(finding) && !finding.datedTo;
}

function dayOf(text: string): Finding {
  const [date, other] = uniq([parseDate(text, "mdy"), parseDate(text, "dmy")].filter((day) => day !== undefined));
  if (!date) return { fault: `${shown(text)} isn't a date. Write it as YYYY-MM-DD` };
  return other ? { fault: `${shown(text)} may be ${date} or ${other}. Write it as YYYY-MM-DD` } : { date };
}

/** Reads a year, a quarter or a month. */
function spanOf(text: string, datedTo: NonNullable<Dated["datedTo"]>): Finding {
  const [year = ""] = text.match(/\d{4}(?!\d)/) ?? [];
  const [part = "1"] = text.replace(year, "").match(/\d+|[a-z]{3}/i) ?? [];
  const month = datedTo === "quarter" ? 3 * Number(part) - 2 : Number(part);
  const date = month ? calendarDate(Number(year), month, 1) : parseDate(`${part} 1 ${year}`, "mdy");
  return date ? { date, datedTo } : dayOf(text);
}

const READERS: [RegExp, (text: string) => Finding][] = [
  [DAYS, dayOf],
  [QUARTERS, (text) => spanOf(text, "quarter")],
  [MONTHS, (text) => spanOf(text, "month")],
  [YEARS, (text) => spanOf(text, "year")],
];

/** The most exact date in a name or a heading. */
export function dateIn(text: string): Finding | undefined {
  for (const [pattern, read] of READERS) {
    const matches = text.match(pattern) ?? [];
    const [finding, other] = uniqBy(matches.map(read), (found) => JSON.stringify(found));
    if (other) return { fault: `${shown(text)} has several dates, ${listed(matches)}. Keep one` };
    if (finding) return finding;
  }
  return undefined;
}

/** Takes out every date, down to a bare year. */
export function withoutAnyDate(text: string): string {
  return READERS.reduce((rest, [pattern]) => rest.replace(pattern, " "), text);
}

/** Takes out only the most exact date, so that "2019-01-05 budget for 2020" keeps its year. */
export function withoutDate(text: string): string {
  const [pattern] = READERS.find(([candidate]) => text.search(candidate) >= 0) ?? [];
  return pattern ? text.replace(pattern, " ") : text;
}

/** The value of a column or of front matter, which may also be a timestamp. */
export function dateOfValue(value: unknown): Finding {
  return dateIn(String(value)) ?? dayOf(String(value));
}

/** By the file's name, or else its nearest dated folder. A date may span them, as in 2019/08/01-notes.md. */
export function dateOfPath(path: string): Finding | undefined {
  const parts = path.split("/");
  const tails = parts.map((_, index) => dateIn(parts.slice(-index - 1).join("/")));
  const nearest = tails.find((finding) => finding !== undefined);
  if (!isDated(nearest) || !nearest.datedTo) return nearest;
  const year = nearest.date.slice(0, 4);
  const isFiner = (finding: Finding | undefined): boolean =>
    isDated(finding) && finding.datedTo !== "year" && finding.date.startsWith(year);
  return tails.find(isFiner) ?? nearest;
}

/** Of findings in order of trust, the first date, unless a later one gives the day within the same year or month. */
export function bestDate(findings: (Finding | undefined)[]): Finding | undefined {
  const first = findings.find(isDated);
  const [foremost] = findings.filter((finding) => finding !== undefined);
  // A folder's year mustn't stand in for a day that is only badly written.
  if (!first || (!isDated(foremost) && first.datedTo)) return foremost;
  if (!first.datedTo) return first;
  const span = first.date.slice(0, first.datedTo === "month" ? 7 : 4);
  return findings.filter(isDay).find(({ date }) => date.startsWith(span)) ?? first;
}
