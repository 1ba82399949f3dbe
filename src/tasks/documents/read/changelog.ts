// A file whose headings carry dates, such as a changelog or a diary, holds one document for each of them.

import type { Part } from "./content.js";
import { dateIn, type Finding, isDated, isDay, withoutDate } from "./dates.js";
import { wordCount } from "./sentences.js";

const VERSION = /(?<![\w.])v?(\d+(?:\.(?:\d+|x))+(?:[-+]?[a-z][\w.]*|-\d+)?)/i;
const UNRELEASED = /^\W*(?:unreleased|upcoming|next|master|main|head)\W*$/i;
const NAMES_RELEASE = /^(?:version|release|(?:\* )?(?:\w+ )?changes in(?: release| version)?) v?\d/i;
const DATE_LABEL = /^(?:release date|date|dated|published|posted|released)(?: on)?:? /i;
const TIME = /\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b|t?\d\d?:\d\d.*/gi;
const FILLER = /\b(?:version|release[d]?|on)\b|[^\p{L}\p{N}]+/giu;

export interface Release {
  heading: string;
  version: string | undefined;
  /** Undefined for a release whose heading has none. */
  date: Finding | undefined;
  parts: Part[];
}

/** A year alone doesn't count, since "Results for 2019" is a report's section. */
function headingDate(heading: string): Finding | undefined {
  const finding = dateIn(heading);
  return isDated(finding) && (finding.datedTo === "year" || finding.datedTo === "quarter") ? undefined : finding;
}

function versionIn(heading: string): string | undefined {
  return withoutDate(heading).match(VERSION)?.[1];
}

/** How many words a heading has besides its date and version. */
function otherWords(heading: string): number {
  return wordCount(withoutDate(heading).replace(VERSION, " ").replace(FILLER, " "));
}

/** A line of plain text such as "1.2.0 (4 March 2021)" or "Changes in release 1.2 (2021-03-04)". */
export function isReleaseLine(line: string): boolean {
  if (line.length > 80 || !/^[\w[*].*\d{4}/.test(line) || line.endsWith(".") || !headingDate(line)) return false;
  if (!versionIn(line)) return false;
  return NAMES_RELEASE.test(line) || (!line.startsWith("*") && !/[$%]/.test(line) && otherWords(line) <= 1);
}

/** A line that is only a date, or such as "Date: 4 March 2021" or "Released on March 4th, 2021." */
export function datelineOf(part: Part | undefined): Finding | undefined {
  if (!part || part.text.length > 60) return undefined;
  return /\w/.test(withoutDate(part.text.replace(DATE_LABEL, "")).replace(TIME, "")) ? undefined : dateIn(part.text);
}

function isVersionHeading(heading: string): boolean {
  return versionIn(heading) !== undefined && otherWords(heading) <= 1;
}

/** "Three months ended March 31, 2021" is no entry: with no version, a day must open the heading or nearly fill it. */
function entryDate(heading: string, next: Part | undefined): Finding | undefined {
  const date = headingDate(heading);
  if (!date) return isVersionHeading(heading) && next?.kind === "text" ? datelineOf(next) : undefined;
  const opensWithDay = !(isDated(date) && date.datedTo) && /^\W*\s/.test(withoutDate(heading));
  // In "2.1 Results for March 2021", the number is a section's.
  const hasVersion = versionIn(heading) && (isDay(date) || !/^\d+\.\d+ \w/.test(heading));
  return hasVersion || opensWithDay || otherWords(heading) <= 1 ? date : undefined;
}

/**
 * The file's dated sections, and the rest of it. Undefined if it isn't such a file.
 * `isDatedItself` says that its name or front matter gives a day. Then only versions split it, and not a timeline.
 */
export function releasesIn(parts: Part[], isDatedItself: boolean): { rest: Part[]; releases: Release[] } | undefined {
  const dates = new Map<Part, Finding>();
  const levels = new Set<number>();
  for (const [index, part] of parts.entries()) {
    if (part.kind !== "heading") continue;
    const date = entryDate(part.text, parts[index + 1]);
    if (!date) continue;
    dates.set(part, date);
    levels.add(part.level);
  }
  const versioned = [...dates.keys()].filter(({ text }) => versionIn(text));
  const isChangelog = versioned.length > (isDatedItself ? 1 : 0);
  if (!isChangelog && (isDatedItself || dates.size < 2)) return undefined;

  const rest: Part[] = [];
  const releases: Release[] = [];
  let current = rest;
  for (const part of parts) {
    const { text } = part;
    const level = part.kind === "heading" ? part.level : Number.POSITIVE_INFINITY;
    const isUndated = isChangelog && level <= Math.max(...levels) && (UNRELEASED.test(text) || isVersionHeading(text));
    if (dates.has(part) || isUndated) {
      current = [];
      releases.push({ heading: text, version: versionIn(text), date: dates.get(part), parts: current });
    } else {
      // Such as a README's "License", after its "History".
      if (level < Math.min(...levels)) current = rest;
      current.push(part);
    }
  }
  return { rest, releases };
}
