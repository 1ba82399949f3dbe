// EDGAR's wrapping: a header of fields, then each document between <DOCUMENT> tags.

import { stat } from "node:fs/promises";
import { uniqBy } from "es-toolkit";
import { BadFileError } from "../../../support/errors.js";
import { byteStream, overLimit } from "../../../support/files/text-files.js";
import { LIMITS } from "../../../support/limits.js";
import { type Filer, normaliseForm, parseCik, type StatedFacts } from "../filing.js";
import { parseDate } from "../tables/parse-date.js";

const WRAPPED = /^\s*(?:-----BEGIN PRIVACY-ENHANCED|<(?:(?:SEC|IMS)-(?:DOCUMENT|HEADER)|SUBMISSION|DOCUMENT|Header)>)/i;
/** Exhibits from 100 on are XBRL. */
const IN_WORDS = /^(?:EX-\d\d?(?!\d)|ARS$|10-[KQ])/;

export interface Attachment {
  /** Such as 10-K or EX-13.1. */
  type: string;
  content: string;
}

export function isSubmission(start: string): boolean {
  return WRAPPED.test(start);
}

/** The first that `part` names: a header's is the form's, and a document's its own. */
export function documentType(part: string): string {
  return normaliseForm(part.match(/(?:<TYPE>|CONFORMED SUBMISSION TYPE:)([^\n<]{0,100})/i)?.[1] ?? "");
}

/** Whether an item may point to a document of this type. */
export function isTextExhibit(type: string): boolean {
  return IN_WORDS.test(type);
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

/** Undefined if it hasn't ended. */
function contentOf(part: string): string | undefined {
  const end = part.search(/<\/TEXT>\s*<\/DOCUMENT>|<\/DOCUMENT>/i);
  return end < 0 ? undefined : part.slice(0, end).replace(/^.{0,2000}?<TEXT>/is, "");
}

/**
 * The header's facts, the main document and the exhibits. The main one is the first of the submission's own type
 * or, if there is none such, its first. Undefined if that document hasn't ended.
 */
export function parseSubmission(
  text: string,
): { facts: StatedFacts; content: string; exhibits: Attachment[] } | undefined {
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
  const exhibits = documents.flatMap((own) =>
    own !== main && own.content && isTextExhibit(own.type) ? { type: own.type, content: own.content } : [],
  );
  return { facts: { ...facts, form: facts.form ?? (main.type || null) }, content: main.content, exhibits };
}

export const DOCUMENT_END = "</DOCUMENT>";
/** A document's type is within this much of its start. */
const HEAD_BYTES = 400;

/** The stream, cut again so that each document's end is the end of a piece. */
async function* cutAtEnds(path: string): AsyncGenerator<{ piece: Buffer; isEnd: boolean }> {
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

/** A document whole; or a submission's header, its main document, and as many of its exhibits in words as the limit allows. */
export async function readTextDocuments(path: string): Promise<Buffer> {
  const kept: Buffer[] = [];
  const own = { type: "", isKept: true };
  let [size, wrapped, atStart, hasMain, form] = [0, false, true, false, ""];
  try {
    for await (const { piece, isEnd } of cutAtEnds(path)) {
      if (kept.length === 0) {
        wrapped = isSubmission(piece.toString("utf8", 0, 200));
        if (!wrapped && (await stat(path)).size > LIMITS.documentBytes)
          throw overLimit(path, null, LIMITS.documentBytes);
        const start = wrapped ? piece.toString("latin1") : "";
        [form, own.type] = [documentType(start), documentType(start.slice(Math.max(0, start.indexOf("<DOCUMENT>"))))];
      } else if (wrapped && atStart) {
        own.type = documentType(piece.toString("latin1", 0, HEAD_BYTES));
        own.isKept = own.type === form || isTextExhibit(own.type);
      }
      atStart = isEnd;
      if (!own.isKept) continue;
      size += piece.length;
      if (size > LIMITS.documentBytes) throw overLimit(path, null, LIMITS.documentBytes);
      // A copy, so that a short exhibit doesn't hold on to the image that was read with it.
      kept.push(wrapped ? Buffer.from(piece) : piece);
      hasMain ||= wrapped && isEnd && own.type === form;
    }
  } catch (error) {
    // An exhibit that is too large or cut short has no end, and so is never followed. The filing itself is whole.
    if (!hasMain || !(error instanceof BadFileError)) throw error;
  }
  return Buffer.concat(kept);
}
