// Gives a file's content its title and date, and makes one document of it, or one for each release.

import { readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { BadFileError } from "../../../support/errors.js";
import { shown } from "../../../support/words.js";
import type { OnBad } from "../../filings/tables/table.js";
import type { Document } from "../document.js";
import { type Release, releasesIn } from "./changelog.js";
import { blocksOf, type Content, type Part, plain } from "./content.js";
import { bestDate, dateIn, dateOfPath, dateOfValue, type Finding, isDated, isDay, withoutDate } from "./dates.js";
import type { DocumentFile } from "./files.js";

const NO_DATE = "it has no date. Begin its name with one, as in 2024-03-01-notes.md";
/** The title and a line that gives the date are looked for among this many first parts. */
const OPENING_PARTS = 4;
const DATE_LABEL = /^(?:date|dated|published|posted|released)(?: on)?:? /i;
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

/** A line near the top that is only a date, or such as "Date: 4 March 2021". */
function datelineOf(parts: Part[]): Finding | undefined {
  const isDateline = ({ text }: Part): boolean =>
    text.length < 60 && (DATE_LABEL.test(text) || !/\w/.test(withoutDate(text)));
  const line = parts.slice(0, OPENING_PARTS).find(isDateline);
  return line && dateIn(line.text);
}

/** From the changelog's title, or else the package.json beside it, its name or its folder. */
async function projectOf({ path, stem }: DocumentFile, title = ""): Promise<string> {
  const [fromTitle, fromName] = [title, titleOfName(stem)].map((text) =>
    text.replace(CHANGELOG_WORDS, "").replace(/^[\s:–—-]+|[\s:–—-]+$/g, ""),
  );
  if (fromTitle || fromName) return fromTitle || fromName || "";
  const manifest = await readFile(join(dirname(path), "package.json"), "utf8").catch(() => "");
  return manifest.match(/^(?: {0,4}|\t)"name": *"(.+?)"/m)?.[1] ?? basename(dirname(path));
}

function releaseDocuments(file: DocumentFile, project: string, releases: Release[], onBad: OnBad): Document[] {
  const documents = new Map<string, Document>();
  for (const { heading, version, date, parts } of releases.filter((release) => release.parts.length > 0)) {
    if (!isDated(date)) {
      onBad(new BadFileError(file.path, `section ${shown(heading)}`, date?.fault ?? "its heading has no date"));
      continue;
    }
    const id = `${file.id}#${version ?? date.date}`;
    const document = documents.get(id) ?? { id, title: `${project} ${version ?? heading}`, ...date, blocks: [] };
    document.blocks = document.blocks.concat(blocksOf(parts));
    documents.set(id, document);
  }
  return [...documents.values()];
}

/** `onCreationDate` is called if nothing dates the file but when it was made. */
export async function documentsOf(
  file: DocumentFile,
  content: Content,
  onBad: OnBad,
  onCreationDate: () => void,
): Promise<Document[]> {
  const { parts, statedDate, publishedDate, createdDate } = content;
  const stated = statedDate ? dateOfValue(statedDate) : undefined;
  const named = dateOfPath(file.stem);
  const changelog = releasesIn(parts, isDay(stated) || isDay(named));
  if (changelog) {
    const { title, body } = titled({ ...content, parts: changelog.preamble });
    const project = await projectOf(file, title);
    const documents = releaseDocuments(file, project, changelog.releases, onBad);
    // What comes before the releases has no date. It stays with the oldest, which a new release leaves as it is.
    const [oldest] = documents.toSorted((a, b) => a.date.localeCompare(b.date));
    if (oldest) oldest.blocks = blocksOf(body).concat(oldest.blocks);
    return documents;
  }

  const { title = titleOfName(file.stem), body } = titled(content);
  const blocks = blocksOf(body);
  if (blocks.length === 0) throw new BadFileError(file.path, null, "it has no text");
  const published = publishedDate ? dateOfValue(publishedDate) : undefined;
  const inTitle = dateIn(title);
  const written = [published, datelineOf(parts), isDay(inTitle) ? inTitle : undefined];
  // A year in a name may be what the file is about, as in budget-2030.md, so a date within the file comes first.
  const isYearOnly = isDated(named) && named.datedTo === "year";
  const date = bestDate(isYearOnly ? [stated, ...written, named] : [stated, named, ...written]);
  if (isDated(date)) return [{ id: file.id, title, ...date, blocks }];
  if (date || !createdDate) throw new BadFileError(file.path, null, date?.fault ?? NO_DATE);
  onCreationDate();
  return [{ id: file.id, title, date: createdDate, blocks }];
}
