// One filing as EDGAR serves it: a full submission, or its main document in text, HTML or inline XBRL.
import { decodeBuffer } from "encoding-sniffer";
import { once } from "es-toolkit";
import { BadFileError } from "../../../support/errors.js";
import { hasItems, type ParsedFiling, type StatedFacts, withFacts } from "../filing.js";
import { parseBody } from "../items/follow-pointers.js";
import { readCover } from "./cover.js";
import { errorPageFault } from "./error-pages.js";
import { readHtml, type XbrlFact } from "./html.js";
import { DOCUMENT_END, isSubmission, parseSubmission, readTextDocuments } from "./submission.js";

const START_CHARS = 20_000;
/** Leaves out <TABLE>, <S> and <C>, which plain-text filings have too. */
const HTML = /<(?:!doctype html|html|body|div|p|font|span|br|td|h[1-6]|ix:\w+|Error><Code)[\s/>]/i;
const NOT_TEXT = /^\s*(<PDF>|%PDF-|begin 644 )/;
const CUT_SHORT = `it is cut short: its main document has no ${DOCUMENT_END}. Download it again`;

/** Whether a table's cell holds a document's SGML or HTML source, and not its extracted text. */
export function isMarkup(text: string): boolean {
  return isSubmission(text) || /^\s*<(?:\?xml|!doctype|html|body|div|p[\s>])/i.test(text.slice(0, 200));
}

function readContent(content: string): { text: string; facts: XbrlFact[] } {
  return HTML.test(content.slice(0, START_CHARS)) ? readHtml(content) : { text: readPlain(content), facts: [] };
}

/** The SGML header lists joint filers in no order, while an XBRL cover says which is the main one. */
function withCover(header: StatedFacts, cover: StatedFacts): StatedFacts {
  return withFacts({ ...header, ...header.filers?.find(({ cik }) => cik === cover.cik) }, cover);
}

/** `form` is the form that a table's row states for the document in its cell. */
export function readSource(
  source: string,
  path: string,
  place: string | null,
  form: string | null = null,
): ParsedFiling {
  const clean = source.replace(/\r+\n?/g, "\n");
  const submission = isSubmission(clean) ? parseSubmission(clean) : { facts: undefined, content: clean, exhibits: [] };
  if (!submission) throw new BadFileError(path, place, CUT_SHORT);
  const { facts, content } = submission;
  const start = content.slice(0, START_CHARS);
  if (NOT_TEXT.test(start)) throw new BadFileError(path, place, "it is a PDF or an image, not text");
  const { text, facts: tagged } = readContent(content);
  const cover = readCover(text, tagged);
  const stated = facts ? withCover(facts, cover) : cover;
  const exhibits = submission.exhibits
    .filter((exhibit) => !NOT_TEXT.test(exhibit.content))
    .map((exhibit) => ({ type: exhibit.type, text: once(() => readContent(exhibit.content).text) }));
  const body = parseBody(text, form ?? stated.form, exhibits);
  const fault = hasItems(body) ? undefined : errorPageFault(text, content, stated.form !== null);
  if (fault) throw new BadFileError(path, place, fault);
  const notes = [
    ...(text.includes("\ufffd") ? ["some bytes aren't valid text, and became U+FFFD. Set data.encoding"] : []),
    ...(/<html/i.test(start) && !/<\/html>/i.test(content) ? ["the HTML has no end, and may be cut short"] : []),
  ];
  return { stated: { ...stated, notes }, body, place };
}

export async function readDocument(path: string, encoding: string): Promise<ParsedFiling> {
  const source = decodeBuffer(await readTextDocuments(path), { defaultEncoding: encoding });
  if (!source.trim()) throw new BadFileError(path, null, "it is empty");
  if (source.slice(0, 200).includes("\0")) throw new BadFileError(path, null, "it is a binary file, not text or HTML");
  return readSource(source, path, null);
}

/** A plain-text filing without EDGAR's page and table markers. Its lines and columns stay as they are. */
function readPlain(source: string): string {
  return (
    source
      .replace(/<\/?(?:PAGE|TABLE|CAPTION|S|C|FN|F\d+|R)>/gi, "")
      // The signed wrapper of early filings doubles a dash that begins a line.
      .replace(/^- -/gm, "-")
      .replace(/[\u200b\ufeff]/g, "")
      .replaceAll("\u00a0", " ")
      .split(/[\n\f]/)
      .map((line) => line.trimEnd())
      .join("\n")
      .replace(/\n{3,}/g, "\n\n")
      .trim()
  );
}
