// One filing as EDGAR serves it: a full submission, or its main document in text, HTML or inline XBRL.
import { decodeBuffer } from "encoding-sniffer";
import { once } from "es-toolkit";
import { BadFileError } from "../../../support/errors.js";
import { type Found, hasItems, type Stated, withFacts } from "../filing.js";
import { bodyOf } from "../items/follow.js";
import { readCover } from "./cover.js";
import { readHtml, type Tagged } from "./html.js";
import { DOCUMENT_END, neededBytes } from "./needed-bytes.js";
import { otherPageFault } from "./other-pages.js";
import { readPlain } from "./plain.js";
import { isWrapped, unwrap } from "./submission.js";

const START_CHARS = 20_000;
/** Plain-text filings have <TABLE>, <S> and <C> of their own. */
const HTML = /<(?:!doctype html|html|body|div|p|font|span|br|td|h[1-6]|ix:\w+|Error><Code)[\s/>]/i;
const NOT_TEXT = /^\s*(<PDF>|%PDF-|begin 644 )/;
const CUT_SHORT = `it is cut short: its main document has no ${DOCUMENT_END}. Download it again`;

/** Whether a table's cell holds a document's source, and not its text. */
export function isSource(text: string): boolean {
  return isWrapped(text.slice(0, 200)) || /^\s*<(?:\?xml|!doctype|html|body|div|p[\s>])/i.test(text.slice(0, 200));
}

function readContent(content: string): { text: string; facts: Tagged[] } {
  return HTML.test(content.slice(0, START_CHARS)) ? readHtml(content) : { text: readPlain(content), facts: [] };
}

/** A header lists joint filers in no order, while a tagged cover says which is the main one. */
function withCover(header: Stated, cover: Stated): Stated {
  return withFacts({ ...header, ...header.filers?.find(({ cik }) => cik === cover.cik) }, cover);
}

/** `form` is what a table's row says of the document in its cell. */
export function readSource(source: string, path: string, place: string | null, form: string | null = null): Found {
  const clean = source.replace(/\r+\n?/g, "\n");
  const unwrapped = isWrapped(clean.slice(0, 200)) ? unwrap(clean) : { facts: undefined, content: clean, exhibits: [] };
  if (!unwrapped) throw new BadFileError(path, place, CUT_SHORT);
  const { facts, content } = unwrapped;
  const start = content.slice(0, START_CHARS);
  if (NOT_TEXT.test(start)) throw new BadFileError(path, place, "it is a PDF or an image, not text");
  const { text, facts: tagged } = readContent(content);
  const cover = readCover(text, tagged);
  const stated = facts ? withCover(facts, cover) : cover;
  const exhibits = unwrapped.exhibits
    .filter((exhibit) => !NOT_TEXT.test(exhibit.content))
    .map((exhibit) => ({ type: exhibit.type, text: once(() => readContent(exhibit.content).text) }));
  const body = bodyOf(text, form ?? stated.form, exhibits);
  const fault = hasItems(body) ? undefined : otherPageFault(text, content, stated.form !== null);
  if (fault) throw new BadFileError(path, place, fault);
  const notes = [
    ...(text.includes("\ufffd") ? ["some bytes aren't valid text, and became U+FFFD. Set data.encoding"] : []),
    ...(/<html/i.test(start) && !/<\/html>/i.test(content) ? ["the HTML has no end, and may be cut short"] : []),
  ];
  return { stated: { ...stated, notes }, body, place };
}

export async function readDocument(path: string, encoding: string): Promise<Found> {
  const source = decodeBuffer(await neededBytes(path), { defaultEncoding: encoding });
  if (!source.trim()) throw new BadFileError(path, null, "it is empty");
  if (source.slice(0, 200).includes("\0")) throw new BadFileError(path, null, "it is a binary file, not text or HTML");
  return readSource(source, path, null);
}
