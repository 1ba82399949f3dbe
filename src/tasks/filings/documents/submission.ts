// EDGAR's wrapping: a header of fields, then each document between <DOCUMENT> tags.
import { cikOf, type Facts, formName } from "../filing.js";
import { readDate } from "../tables/date-spellings.js";

const WRAPPED = /^\s*(?:-----BEGIN PRIVACY-ENHANCED|<(?:(?:SEC|IMS)-(?:DOCUMENT|HEADER)|SUBMISSION|DOCUMENT|Header)>)/i;

export function isWrapped(start: string): boolean {
  return WRAPPED.test(start);
}

/** The archive writes "NAME: value" and the daily feed "<TAG>value". With several filers, the first is taken. */
function field(header: string, name: string, tag: string): string | null {
  return header.match(new RegExp(`^[ \\t]*(?:${name}:|<${tag}>)[ \\t]*(\\S.*)`, "m"))?.[1]?.trim() ?? null;
}

function headerFacts(header: string): Facts {
  const form = field(header, "CONFORMED SUBMISSION TYPE", "TYPE");
  return {
    id: field(header, "ACCESSION NUMBER", "ACCESSION-NUMBER"),
    cik: cikOf(field(header, "CENTRAL INDEX KEY", "CIK") ?? "") ?? null,
    ticker: null,
    company: field(header, "COMPANY CONFORMED NAME", "CONFORMED-NAME"),
    form: form && formName(form),
    filingDate: readDate(field(header, "FILED AS OF DATE", "FILING-DATE"), "ymd") ?? null,
  };
}

/**
 * The header's facts and the main document: the first of the submission's own type or, once the file is `whole`
 * and has none such, its first. Undefined if that document hasn't ended.
 */
export function unwrap(text: string, whole: boolean): { facts: Facts; content: string } | undefined {
  const [header = "", ...parts] = text.split(/^<DOCUMENT>/im);
  if (parts.length === 0) {
    // Cleaned copies keep the header, and drop the tags around the text.
    const [before = "", ...rest] = text.split(/<\/(?:SEC-|IMS-)?HEADER>/i);
    const content = rest.at(-1)?.trim();
    return whole && content ? { facts: headerFacts(before), content } : undefined;
  }
  const facts = headerFacts(header);
  const documents = parts.map((part) => ({ part, type: formName(part.match(/<TYPE>([^\n<]*)/i)?.[1] ?? "") }));
  const main = documents.find(({ type }) => type === facts.form) ?? (whole || !facts.form ? documents[0] : undefined);
  const end = main?.part.search(/<\/TEXT>\s*<\/DOCUMENT>|<\/DOCUMENT>/i) ?? -1;
  if (!main || end < 0) return undefined;
  const content = main.part.slice(0, end).replace(/^.{0,2000}?<TEXT>/is, "");
  return { facts: { ...facts, form: facts.form ?? (main.type || null) }, content };
}
