import { createReadStream, type ReadStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { BadFileError, codeOf, InputError, messageOf } from "../errors.js";
import { LIMITS } from "../limits.js";
import { bytes } from "../words.js";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission to read it is denied",
  Z_BUF_ERROR: "the gzip file is cut short",
  Z_DATA_ERROR: "it isn't a valid gzip file",
};

export function overLimit(path: string, place: string | null, limit: number): BadFileError {
  return new BadFileError(path, place, `it is over the limit of ${bytes(limit)}`);
}

/** Each read allocates a whole chunk, and V8 answers many large buffers with full garbage collections. */
export async function openStream(path: string, maxChunkBytes: number): Promise<ReadStream> {
  const stats = await stat(path);
  // A pipe has no size, nor has a file in /proc.
  const size = (stats.isFile() && stats.size) || maxChunkBytes;
  return createReadStream(path, { highWaterMark: Math.min(size, maxChunkBytes) });
}

export async function* byteStream(path: string): AsyncGenerator<Buffer> {
  try {
    const file = await openStream(path, 2 ** 18);
    // An error reaches the reader through the last stream, so the callback has nothing to do.
    yield* /\.gz$/i.test(path) ? pipeline(file, createGunzip({ chunkSize: 2 ** 18 }), () => {}) : file;
  } catch (error) {
    throw new BadFileError(path, null, CAUSES[codeOf(error) ?? ""] ?? messageOf(error));
  }
}

/** Give `encoding` only for files that `data.encoding` governs: the message then names that setting. */
export async function* textStream(path: string, encoding?: string): AsyncGenerator<string> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  try {
    for await (const piece of byteStream(path)) yield decoder.decode(piece, { stream: true });
    yield decoder.decode();
  } catch (error) {
    if (codeOf(error) !== "ERR_ENCODING_INVALID_ENCODED_DATA") throw error;
    const setting = encoding ? ", or set data.encoding, such as to windows-1252 or utf-16le" : "";
    throw new BadFileError(path, null, `it isn't ${decoder.encoding.toUpperCase()} text. Save it as UTF-8${setting}`);
  }
}

export async function readText(path: string, encoding?: string, limit = LIMITS.documentBytes): Promise<string> {
  let text = "";
  for await (const piece of textStream(path, encoding)) {
    text += piece;
    if (text.length > limit) throw overLimit(path, null, limit);
  }
  return text;
}

export function parseJson(text: string, place: string, parse: (json: string) => unknown = JSON.parse): unknown {
  try {
    return parse(text);
  } catch (error) {
    throw new InputError(`${place} isn't valid JSON: ${messageOf(error)}.`);
  }
}

export async function readJson(path: string): Promise<unknown> {
  return parseJson(await readText(path), path);
}

interface Line {
  text: string;
  line: number;
}

/** Yields the lines of each chunk together, since a promise for each line costs as much as parsing it. */
async function* lineBatches(path: string, encoding?: string): AsyncGenerator<Line[]> {
  let text = "";
  let line = 1;
  for await (const piece of textStream(path, encoding)) {
    const batch: Line[] = [];
    for (const [index, part] of piece.split("\n").entries()) {
      if (index > 0) {
        if (text.trim()) batch.push({ text, line });
        text = "";
        line++;
      }
      text += part;
      if (text.length > LIMITS.lineBytes) throw overLimit(path, `line ${line}`, LIMITS.lineBytes);
    }
    yield batch;
  }
  if (text.trim()) yield [{ text, line }];
}

/** Skips blank lines. Lines end at a line feed alone, since JSON strings may hold U+2028. */
export async function* textLines(path: string, encoding?: string): AsyncGenerator<Line> {
  for await (const batch of lineBatches(path, encoding)) yield* batch;
}

function parseLine<Value>(path: string, { text, line }: Line): Value {
  return parseJson(text, `${path}, line ${line},`) as Value;
}

export async function* jsonLines<Value = unknown>(path: string): AsyncGenerator<{ value: Value; line: number }> {
  for await (const line of textLines(path)) yield { value: parseLine<Value>(path, line), line: line.line };
}

export async function readJsonLines<Value>(path: string): Promise<Value[]> {
  const values: Value[] = [];
  for await (const batch of lineBatches(path)) for (const line of batch) values.push(parseLine<Value>(path, line));
  return values;
}

export async function readRange(
  path: string,
  range: (size: number) => [offset: number, length: number],
): Promise<Buffer> {
  const file = await open(path);
  try {
    const [offset, length] = range((await file.stat()).size);
    return (await file.read(Buffer.allocUnsafe(length), 0, length, offset)).buffer;
  } finally {
    await file.close();
  }
}
