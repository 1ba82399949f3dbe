// Gives a file's content its title and date, and makes one document of it, or one for each release.

import { readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { sumBy } from "es-toolkit";
import { BadFileError } from "../../../support/errors.js";
import { grouped } from "../../../support/lists.js";
import { shown } from "../../../support/words.js";
import type { OnBad } from "../../filings/tables/table.js";
import type { Document } from "../document.js";
import { datelineOf, type Release, releasesIn } from "./changelog.js";
import { blocksOf, type Content, type Part, plain } from "./content.js";
import { bestDate, dateIn, dateOfPath, dateOfValue, type Finding, isDated, isDay, withoutDate } from "./dates.js";
import type { DocumentFile } from "./files.js";
import { wordCount } from "./sentences.js";

const NO_DATE = "it has no date. Put one in its name, as in 2024-03-01-notes.md, or in each release's heading";
/** The title and a line that gives the date are looked for among this many first parts. */
const OPENING_PARTS = 4;
/** Longer text outside a changelog's releases is a document itself, and needs a date. */
const MAX_PREAMBLE_WORDS = 100;
const CHANGELOG_WORDS = /\b(?:change ?log|changes|history|release notes|releases|news)(?: (?:for|of))?\b/gi;

export function titleOfName(stem: string): string {
  const name = basename(stem);
  return plain(withoutDate(name).replace(/[-_]+/g, " ")) || name;
}

/** The first heading is the title if it opens the text, or is the only one of its level and near the top. */
export function titled({ parts, statedTitle, metadataTitle }: Content): { title: string | undefined; body: Part[] } {
  const [first, ...others] = parts.filter((part) => part.kind === "heading");
  const isTop = first && others.every(({ level }) => level > first.level);
  const isTitle = first && (parts[0] === first || (isTop && first.level === 1 && parts.indexOf(first) < OPENING_PARTS));
  const title = statedTitle || (isTitle && (isTop || !metadataTitle) ? first.text : metadataTitle) || undefined;
  return { title, body: isTitle && first.text === title ? parts.filter((part) => part !== first) : parts };
}

/** From the changelog's title, or else the package.json beside it, its name or its folder. */
async function projectOf({ path, stem }: DocumentFile, title: string): Promise<string> {
  const [fromTitle, fromName] = [title, titleOfName(stem)].map((text) =>
    text.replace(CHANGELOG_WORDS, "").replace(/^[\s:–—-]+|[\s:–—-]+$/g, ""),
  );
  if (fromTitle || fromName) return fromTitle || fromName || "";
  const manifest = await readFile(join(dirname(path), "package.json"), "utf8").catch(() => "");
  return manifest.match(/^(?: {0,4}|\t)"name": *"(.+?)"/m)?.[1] ?? basename(dirname(path));
}

function releaseDocuments(file: DocumentFile, project: string, releases: Release[], onBad: OnBad): Document[] {
  const documents = new Map<string, Document>();
  const written = releases.filter(({ parts }) => parts.length > 0);
  const byVersion = grouped(written, ({ version }) => version);
  for (const { heading, version, date, parts } of written) {
    if (!isDated(date)) {
      onBad(new BadFileError(file.path, shown(heading), date?.fault ?? "a release needs a date in its heading"));
      continue;
    }
    // A version may come up again, as in a diary or for another package. The oldest keeps its id when that happens.
    const recurs =
      version && byVersion.get(version)?.some((other) => isDated(other.date) && other.date.date < date.date);
    const id = `${file.id}#${recurs ? `${version}@${date.date}` : (version ?? date.date)}`;
    const document = documents.get(id) ?? { id, title: `${project} ${version ?? heading}`, ...date, blocks: [] };
    document.blocks = document.blocks.concat(blocksOf(parts));
    documents.set(id, document);
  }
  return [...documents.values()];
}

/** What dates the file as a whole, apart from when it was made. */
function dateOf(file: DocumentFile, { parts, statedDate, publishedDate }: Content, title: string): Finding | undefined {
  const stated = statedDate ? dateOfValue(statedDate) : undefined;
  const named = dateOfPath(file.stem);
  const inTitle = dateIn(title);
  const written = [
    publishedDate ? dateOfValue(publishedDate) : undefined,
    ...parts.slice(0, OPENING_PARTS).map(datelineOf),
    isDated(inTitle) && inTitle.datedTo ? undefined : inTitle,
  ];
  // A year in a name may be what the file is about, as in budget-2030.md, so a date within the file comes first.
  const isYearOnly = isDated(named) && named.datedTo === "year";
  return bestDate(isYearOnly ? [stated, ...written.filter(isDated), named] : [stated, named, ...written]);
}

/** `onCreationDate` is called if nothing dates the file but when it was made. */
export async function documentsOf(
  file: DocumentFile,
  content: Content,
  onBad: OnBad,
  onCreationDate: () => void,
): Promise<Document[]> {
  const { parts, statedDate, createdDate } = content;
  const changelog = releasesIn(parts, Boolean(statedDate) || isDay(dateOfPath(file.stem)));
  const rest = { ...content, parts: changelog?.rest ?? parts };
  const { title = titleOfName(file.stem), body } = titled(rest);
  const blocks = blocksOf(body);
  const date = dateOf(file, rest, title);
  const whole = isDated(date) ? [{ id: file.id, title, ...date, blocks }] : [];

  if (changelog) {
    const documents = releaseDocuments(file, await projectOf(file, title), changelog.releases, onBad);
    const [oldest] = documents.toSorted((a, b) => a.date.localeCompare(b.date));
    if (sumBy(blocks, ({ text }) => wordCount(text)) <= MAX_PREAMBLE_WORDS) {
      // It stays with the oldest release, which a new one leaves as it is.
      oldest?.blocks.unshift(...blocks.map((block) => ({ ...block, passagesOnly: true as const })));
      return documents;
    }
    if (whole.length === 0) onBad(new BadFileError(file.path, "the text outside its dated sections", NO_DATE));
    return [...whole, ...documents];
  }

  if (blocks.length === 0) throw new BadFileError(file.path, null, "it has no text");
  if (isDated(date)) return whole;
  if (date || !createdDate) throw new BadFileError(file.path, null, date?.fault ?? NO_DATE);
  onCreationDate();
  return [{ id: file.id, title, date: createdDate, blocks }];
}
