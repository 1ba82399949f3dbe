// Reads folders, files and globs as documents.

import { decodeBuffer } from "encoding-sniffer";
import { BadFileError } from "../../../support/errors.js";
import { byteStream, overLimit } from "../../../support/files/text-files.js";
import { type Job, throwIfStopped } from "../../../support/job.js";
import { LIMITS } from "../../../support/limits.js";
import { grouped } from "../../../support/lists.js";
import { briefly, counted, shown } from "../../../support/words.js";
import { catchBadFile, type OnBad } from "../../filings/tables/table.js";
import type { Document } from "../document.js";
import type { Content } from "./content.js";
import { type DocumentFile, documentFiles } from "./files.js";
import { documentsOf } from "./from-content.js";
import { htmlContent } from "./html.js";
import { markdownContent, withFrontMatter } from "./markdown.js";
import { rowDocuments } from "./rows.js";
import { textContent } from "./text.js";

export interface Reading {
  /** By date, and then by id. */
  documents: Document[];
  /** Each file, row or changelog section that couldn't be read, with its `path`, `place` and `fault`. */
  unreadable: BadFileError[];
}

const ROWS = /^(?:jsonl|ndjson|json)$/;
const MARKDOWN = /^(?:md|markdown|mdx)$/;
const HTML = /^x?html?$/;
const TEXT = /^(?:txt|text|rst|)$/;

async function bytesOf(path: string): Promise<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of byteStream(path)) {
    size += piece.length;
    if (size > LIMITS.documentBytes) throw overLimit(path, null, LIMITS.documentBytes);
    pieces.push(piece);
  }
  if (size === 0) throw new BadFileError(path, null, "it is empty");
  return Buffer.concat(pieces);
}

/** A byte order mark decides the encoding, and so may a page's own declaration. */
async function sourceOf({ path, extension }: DocumentFile): Promise<string> {
  const declared = HTML.test(extension) ? {} : { transportLayerEncodingLabel: "utf-8" };
  const bytes = await bytesOf(path);
  const source = decodeBuffer(bytes, { defaultEncoding: "utf-8", ...declared });
  if (source.includes("\0")) throw new BadFileError(path, null, "it is a binary file, not text");
  if (source.includes("\ufffd") && !bytes.includes("\ufffd"))
    throw new BadFileError(path, null, "it isn't UTF-8 text. Save it as UTF-8");
  return source.replace(/\r\n?/g, "\n");
}

async function contentOf(file: DocumentFile, onBad: OnBad): Promise<Content> {
  const { path, extension } = file;
  if (MARKDOWN.test(extension)) return withFrontMatter(await sourceOf(file), markdownContent);
  if (TEXT.test(extension)) return withFrontMatter(await sourceOf(file), textContent);
  if (HTML.test(extension)) return htmlContent(await sourceOf(file));
  // PDF.js is large, and most commands never need it.
  if (extension === "pdf") return (await import("./pdf.js")).pdfContent(path, await bytesOf(path), onBad);
  throw new BadFileError(path, null, `.${extension} files aren't read. Save it as Markdown, text, HTML, PDF or JSONL`);
}

async function documentsIn(file: DocumentFile, onBad: OnBad, onCreationDate: () => void): Promise<Document[]> {
  try {
    if (ROWS.test(file.extension)) return await rowDocuments(file, onBad);
    return await documentsOf(file, await contentOf(file, onBad), onBad, onCreationDate);
  } catch (error) {
    // Markdown's parser recurses for each level of a quote or a list.
    throw error instanceof RangeError
      ? new BadFileError(file.path, null, `it can't be parsed (${error.message})`)
      : error;
  }
}

/** `except` lists files that aren't documents, such as the questions. */
export async function readDocuments(sources: string | string[], job: Job, except: string[] = []): Promise<Reading> {
  const documents = new Map<string, Document>();
  const unreadable: BadFileError[] = [];
  const onBad: OnBad = (error) => unreadable.push(error);
  const datedByCreation: string[] = [];
  for (const file of await documentFiles([sources].flat(), except, job)) {
    throwIfStopped(job);
    const found = await catchBadFile(onBad, () => documentsIn(file, onBad, () => datedByCreation.push(file.id)));
    if (!found?.length && unreadable.at(-1)?.path !== file.path)
      onBad(new BadFileError(file.path, null, "it has no text"));
    for (const document of found ?? []) {
      if (!documents.has(document.id)) documents.set(document.id, document);
      else onBad(new BadFileError(file.path, `id ${shown(document.id)}`, "an earlier document has the same id"));
    }
  }
  if (datedByCreation.length > 0) {
    const message = `Only the day on which the PDF was made dates ${briefly(datedByCreation)}. If the text is older, put its date in the file's name.`;
    job.emit({ type: "warning", message });
  }
  const keyOf = ({ date, id }: Document): string => date + id;
  return { documents: [...documents.values()].sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1)), unreadable };
}

/** One message for each reason, which names the files. */
export function unreadableWarnings(unreadable: BadFileError[]): string[] {
  return [...grouped(unreadable, ({ fault }) => fault)].map(([fault, errors]) => {
    const files = [...grouped(errors, ({ path }) => path)].map(([path, within]) => {
      const places = within.flatMap(({ place }) => place ?? []);
      return places.length > 0 ? `${path} (${briefly(places, 3)})` : path;
    });
    return `Left out ${files.length > 1 ? `${counted(files.length, "file")}, ` : ""}${briefly(files, 10)}: ${fault}.`;
  });
}
