// One filing as EDGAR serves it: a full submission, or its main document in text, HTML or inline XBRL.
import { stat } from "node:fs/promises";
import { decodeBuffer } from "encoding-sniffer";
import { BadFileError } from "../../../support/errors.js";
import { LIMITS } from "../../../support/limits.js";
import { byteStream, overLimit } from "../../../support/text-files.js";
import { type Found, type Stated, withFacts } from "../filing.js";
import { splitItems } from "../items/split.js";
import { readCover } from "./cover.js";
import { readHtml } from "./html.js";
import { readPlain } from "./plain.js";
import { isWrapped, unwrap } from "./submission.js";

const START_CHARS = 20_000;
/** Plain-text filings have <TABLE>, <S> and <C> of their own. */
const HTML = /<(?:!doctype html|html|body|div|p|font|span|br|td|h[1-6]|ix:\w+)[\s/>]/i;
const DOCUMENT_END = "</DOCUMENT>";
const CUT_SHORT = `it is cut short: its main document has no ${DOCUMENT_END}. Download it again`;

/** Whether a table's cell holds a document's source, and not its text. */
export function isSource(text: string): boolean {
  return isWrapped(text.slice(0, 200)) || /^\s*<(?:\?xml|!doctype|html|body|div|p[\s>])/i.test(text.slice(0, 200));
}

export function readSource(source: string, path: string, place: string | null): Found {
  const clean = source.replace(/\r+\n?/g, "\n");
  const unwrapped = isWrapped(clean.slice(0, 200)) ? unwrap(clean, true) : { facts: undefined, content: clean };
  if (!unwrapped) throw new BadFileError(path, place, CUT_SHORT);
  const { facts, content } = unwrapped;
  const start = content.slice(0, START_CHARS);
  if (/^\s*(<PDF>|%PDF-|begin 644 )/.test(start))
    throw new BadFileError(path, place, "it is a PDF or an image, not text");
  const { text, facts: tagged } = HTML.test(start) ? readHtml(content) : { text: readPlain(content), facts: new Map() };
  if (text.length < START_CHARS && /Undeclared Automated Tool|Request Rate Threshold Exceeded/.test(start)) {
    throw new BadFileError(path, place, "it is the page with which sec.gov refuses a download. Download it again");
  }
  const notes = [
    ...(text.includes("\ufffd") ? ["some bytes aren't valid text, and became U+FFFD. Set data.encoding"] : []),
    ...(/<html/i.test(start) && !/<\/html>/i.test(content) ? ["the HTML has no end, and may be cut short"] : []),
  ];
  const cover = readCover(text, tagged);
  const stated: Stated = { ...(facts ? withFacts(facts, cover) : cover), notes };
  return { stated, body: { text, items: splitItems(text) }, place };
}

/** A submission is read only to the end of its main document: its exhibits can be hundreds of megabytes. */
async function neededBytes(path: string): Promise<Buffer> {
  const pieces: Buffer[] = [];
  let [size, wrapped] = [0, false];
  for await (const piece of byteStream(path)) {
    if (size === 0) {
      wrapped = isWrapped(piece.toString("utf8", 0, 200));
      if (!wrapped && (await stat(path)).size > LIMITS.documentBytes) throw overLimit(path, null, LIMITS.documentBytes);
    }
    const seam = Buffer.concat([pieces.at(-1)?.subarray(-DOCUMENT_END.length) ?? Buffer.alloc(0), piece]);
    pieces.push(piece);
    size += piece.length;
    if (size > LIMITS.documentBytes) throw overLimit(path, null, LIMITS.documentBytes);
    if (wrapped && seam.includes(DOCUMENT_END) && unwrap(Buffer.concat(pieces).toString("latin1"), false)) break;
  }
  return Buffer.concat(pieces);
}

export async function readDocument(path: string, encoding: string): Promise<Found> {
  const source = decodeBuffer(await neededBytes(path), { defaultEncoding: encoding });
  if (!source.trim()) throw new BadFileError(path, null, "it is empty");
  if (source.slice(0, 200).includes("\0")) throw new BadFileError(path, null, "it is a binary file, not text or HTML");
  return readSource(source, path, null);
}
