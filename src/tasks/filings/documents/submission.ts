// EDGAR's complete submission text file: an SGML header, then each document between <DOCUMENT> tags.

import { stat } from "node:fs/promises";
import { uniqBy } from "es-toolkit";
import { BadFileError } from "../../../support/errors.js";
import { byteStream, overLimit } from "../../../support/files/text-files.js";
import { LIMITS } from "../../../support/limits.js";
import { type Filer, normaliseForm, parseCik, type StatedFacts } from "../filing.js";
import { parseDate } from "../tables/parse-date.js";

const SUBMISSION_START =
  /^\s*(?:-----BEGIN PRIVACY-ENHANCED|<(?:(?:SEC|IMS)-(?:DOCUMENT|HEADER)|SUBMISSION|DOCUMENT|Header)>)/i;
/** What an item may incorporate by reference: an annual report, or Exhibits 1 to 99. Those from 100 on are XBRL. */
const TEXT_EXHIBIT = /^(?:EX-\d\d?(?!\d)|ARS$|10-[KQ])/;

interface Submission {
  facts: StatedFacts;
  /** The main document. */
  content: string;
  /** Each has a type such as EX-13.1. */
  exhibits: { type: string; content: string }[];
}

export function isSubmission(text: string): boolean {
  return SUBMISSION_START.test(text.slice(0, 200));
}

/** The first type that `part` names: the form in a header, or the document's type in a document. */
function documentType(part: string): string {
  return normaliseForm(part.match(/(?:<TYPE>|CONFORMED SUBMISSION TYPE:)([^\n<]{0,100})/i)?.[1] ?? "");
}

/** The archive writes "NAME: value" and the daily feed "<TAG>value". */
function field(header: string, name: string, tag: string): string | null {
  return header.match(new RegExp(`^[ \\t]*(?:${name}:|<${tag}>)[ \\t]*(\\S.*)`, "m"))?.[1]?.trim() ?? null;
}

function filerIn(part: string): Filer {
  return {
    cik: parseCik(field(part, "CENTRAL INDEX KEY", "CIK") ?? "") ?? null,
    company: field(part, "COMPANY CONFORMED NAME", "CONFORMED-NAME"),
  };
}

/** With several filers, the CIK and company are the first's. */
function headerFacts(header: string): StatedFacts {
  const form = field(header, "CONFORMED SUBMISSION TYPE", "TYPE");
  const accepted = header.match(/^<ACCEPTANCE-DATETIME>(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)/m)?.slice(1);
  const named = header.split(/^[ \t]*(?:FILER:|<FILER>)/m).map(filerIn);
  const filers = uniqBy(named, ({ cik }) => cik).filter(({ cik }) => cik);
  return {
    id: field(header, "ACCESSION NUMBER", "ACCESSION-NUMBER"),
    ...filerIn(header),
    ...(filers.length > 1 && { filers }),
    ...(accepted && { acceptedAt: `${accepted.slice(0, 3).join("-")} ${accepted.slice(3).join(":")}` }),
    ticker: null,
    form: form && normaliseForm(form),
    filingDate: parseDate(field(header, "FILED AS OF DATE", "FILING-DATE"), "ymd") ?? null,
  };
}

/** Undefined if the document has no end tag. */
function contentOf(part: string): string | undefined {
  const end = part.search(/<\/TEXT>\s*<\/DOCUMENT>|<\/DOCUMENT>/i);
  return end < 0 ? undefined : part.slice(0, end).replace(/^.{0,2000}?<TEXT>/is, "");
}

/** The main document is the first of the submission's type, or else the first. Undefined if it has no end tag. */
export function parseSubmission(text: string): Submission | undefined {
  const [header = "", ...parts] = text.split(/^<DOCUMENT>/im);
  if (parts.length === 0) {
    // Cleaned copies keep the header, and drop the tags around the text.
    const [before = "", ...rest] = text.split(/<\/(?:SEC-|IMS-)?HEADER>/i);
    const content = rest.at(-1)?.trim();
    return content ? { facts: headerFacts(before), content, exhibits: [] } : undefined;
  }
  const facts = headerFacts(header);
  const documents = parts.map((part) => ({ type: documentType(part), content: contentOf(part) }));
  const main = documents.find(({ type }) => type === facts.form) ?? documents[0];
  if (main?.content === undefined) return undefined;
  const others = documents.filter((document) => document !== main);
  const exhibits = others.flatMap(({ type, content }) => (content && TEXT_EXHIBIT.test(type) ? { type, content } : []));
  return { facts: { ...facts, form: facts.form ?? (main.type || null) }, content: main.content, exhibits };
}

export const DOCUMENT_END = "</DOCUMENT>";
/** A document's type is within this much of its start. */
const HEAD_BYTES = 400;

/** Re-chunks the file's stream so that every </DOCUMENT> ends a chunk. */
async function* chunksOf(path: string): AsyncGenerator<{ piece: Buffer; isEnd: boolean }> {
  let held: Buffer = Buffer.alloc(0);
  for await (const read of byteStream(path)) {
    held = Buffer.concat([held, read]);
    for (let end = held.indexOf(DOCUMENT_END); end >= 0; end = held.indexOf(DOCUMENT_END)) {
      yield { piece: held.subarray(0, end + DOCUMENT_END.length), isEnd: true };
      held = held.subarray(end + DOCUMENT_END.length);
    }
    if (held.length < 2 * HEAD_BYTES) continue;
    yield { piece: held.subarray(0, -DOCUMENT_END.length), isEnd: false };
    held = held.subarray(-DOCUMENT_END.length);
  }
  yield { piece: held, isEnd: false };
}

/**
 * Reads a lone document whole. Of a submission, it keeps the header, the main document and as many text exhibits as the
 * limit allows, since images, workbooks and XBRL can be hundreds of megabytes.
 */
export async function readTextDocuments(path: string): Promise<Buffer> {
  const kept: Buffer[] = [];
  let size = 0;
  let form = "";
  let type = "";
  let inSubmission = false;
  let atStart = true;
  let hasMain = false;
  let pastFirst = false;
  try {
    for await (const { piece, isEnd } of chunksOf(path)) {
      if (kept.length === 0) {
        inSubmission = isSubmission(piece.toString("utf8", 0, 200));
        if (!inSubmission && (await stat(path)).size > LIMITS.documentBytes)
          throw overLimit(path, null, LIMITS.documentBytes);
        const start = inSubmission ? piece.toString("latin1") : "";
        form = documentType(start);
        type = documentType(start.slice(Math.max(0, start.indexOf("<DOCUMENT>"))));
      } else if (inSubmission && atStart) type = documentType(piece.toString("latin1", 0, HEAD_BYTES));
      // The first document is always kept, since it comes with the header.
      const isKept = !pastFirst || type === form || TEXT_EXHIBIT.test(type);
      atStart = isEnd;
      pastFirst ||= isEnd;
      if (!isKept) continue;
      size += piece.length;
      if (size > LIMITS.documentBytes) throw overLimit(path, null, LIMITS.documentBytes);
      // A copy, so that a short exhibit doesn't hold on to the image that was read with it.
      kept.push(inSubmission ? Buffer.from(piece) : piece);
      hasMain ||= inSubmission && isEnd && type === form;
    }
  } catch (error) {
    // An exhibit that is too large or truncated lacks its end tag, and so is ignored. The main document is whole.
    if (!hasMain || !(error instanceof BadFileError)) throw error;
  }
  return Buffer.concat(kept);
}
