// The bytes of a document that are worth decoding. A submission's images, workbooks and XBRL can be hundreds of megabytes.
import { stat } from "node:fs/promises";
import { BadFileError } from "../../../support/errors.js";
import { byteStream, overLimit } from "../../../support/files/text-files.js";
import { LIMITS } from "../../../support/limits.js";
import { isInWords, isWrapped, typeOf } from "./submission.js";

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
export async function neededBytes(path: string): Promise<Buffer> {
  const kept: Buffer[] = [];
  const own = { type: "", isKept: true };
  let [size, wrapped, atStart, hasMain, form] = [0, false, true, false, ""];
  try {
    for await (const { piece, isEnd } of cutAtEnds(path)) {
      if (kept.length === 0) {
        wrapped = isWrapped(piece.toString("utf8", 0, 200));
        if (!wrapped && (await stat(path)).size > LIMITS.documentBytes)
          throw overLimit(path, null, LIMITS.documentBytes);
        const start = wrapped ? piece.toString("latin1") : "";
        [form, own.type] = [typeOf(start), typeOf(start.slice(Math.max(0, start.indexOf("<DOCUMENT>"))))];
      } else if (wrapped && atStart) {
        own.type = typeOf(piece.toString("latin1", 0, HEAD_BYTES));
        own.isKept = own.type === form || isInWords(own.type);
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
