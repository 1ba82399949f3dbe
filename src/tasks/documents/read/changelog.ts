// A file whose headings carry dates, such as a changelog or a diary, holds one document for each of them.

import type { Part } from "./content.js";
import { dateIn, type Finding, isDated, withoutDate } from "./dates.js";
import { wordCount } from "./sentences.js";

const VERSION = /(?<![\w.])v?(\d+(?:\.(?:\d+|x))+(?:[-+]?[a-z][\w.]*|-\d+)?)/i;
const UNRELEASED = /^\W*(?:unreleased|upcoming|next|master|main|head)\W*$/i;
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

/** A line of plain text that is a version and a date, or a day alone. */
export function isReleaseLine(line: string): boolean {
  if (line.length > 60 || !/^[\w[].*\d{4}/.test(line) || line.endsWith(".") || !headingDate(line)) return false;
  return versionIn(line) !== undefined && otherWords(line) <= 1;
}

/** "Three months ended March 31, 2021" is no entry: with no version, a day must open the heading or nearly fill it. */
function opensEntry({ kind, text }: Part): boolean {
  const date = kind === "heading" ? headingDate(text) : undefined;
  if (!date) return false;
  if (versionIn(text)) return true;
  return otherWords(text) <= 1 || (!(isDated(date) && date.datedTo) && /^\W*\s/.test(withoutDate(text)));
}

/**
 * The file's dated sections, and what comes before them. Undefined if it isn't such a file.
 * `isDatedItself` says that its name or front matter gives a day. Then only versions split it, and not a timeline.
 */
export function releasesIn(
  parts: Part[],
  isDatedItself: boolean,
): { preamble: Part[]; releases: Release[] } | undefined {
  const entries = parts.filter(opensEntry);
  const versioned = entries.filter(({ text }) => versionIn(text));
  const isChangelog = versioned.length > (isDatedItself ? 1 : 0);
  if (!isChangelog && (isDatedItself || entries.length < 2)) return undefined;
  const openers = new Set(entries);
  const deepest = entries.reduce((most, part) => Math.max(most, part.kind === "heading" ? part.level : 0), 0);
  const preamble: Part[] = [];
  const releases: Release[] = [];
  for (const part of parts) {
    const { text } = part;
    const isUndatedRelease =
      isChangelog &&
      part.kind === "heading" &&
      part.level <= deepest &&
      (UNRELEASED.test(text) || (versionIn(text) !== undefined && otherWords(text) <= 1));
    if (openers.has(part) || isUndatedRelease)
      releases.push({ heading: text, version: versionIn(text), date: headingDate(text), parts: [] });
    else (releases.at(-1)?.parts ?? preamble).push(part);
  }
  return { preamble, releases };
}
