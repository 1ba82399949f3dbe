import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { codeOf, InputError, messageOf } from "./errors.js";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
  ERR_ENCODING_INVALID_ENCODED_DATA: "it isn't UTF-8 text. Save it as UTF-8",
  Z_BUF_ERROR: "the gzip file is cut short",
  Z_DATA_ERROR: "it isn't a valid gzip file",
};

export function unreadable(path: string, error: unknown): InputError {
  return new InputError(`Can't read ${path}: ${CAUSES[codeOf(error) ?? ""] ?? messageOf(error)}.`, { cause: error });
}

export function byteStream(path: string): AsyncIterable<Buffer> {
  const file = createReadStream(path, { highWaterMark: 2 ** 20 });
  // An error reaches the reader through the last stream, so the callback has nothing to do.
  return /\.gz$/i.test(path) ? pipeline(file, createGunzip({ chunkSize: 2 ** 18 }), () => {}) : file;
}

export async function* textStream(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  try {
    for await (const bytes of byteStream(path)) yield decoder.decode(bytes, { stream: true });
    yield decoder.decode();
  } catch (error) {
    throw unreadable(path, error);
  }
}

export async function readText(path: string): Promise<string> {
  let text = "";
  for await (const piece of textStream(path)) text += piece;
  return text;
}

export function parseJson(text: string, place: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InputError(`${place} isn't valid JSON: ${messageOf(error)}.`);
  }
}

export async function readJson(path: string): Promise<unknown> {
  return parseJson(await readText(path), path);
}

/** Skips blank lines. Lines end at a line feed alone, since JSON strings may hold U+2028. */
export async function* jsonLines<Value = unknown>(path: string): AsyncGenerator<{ value: Value; line: number }> {
  let open = "";
  let line = 0;
  function* finish(): Generator<{ value: Value; line: number }> {
    line++;
    if (open.trim()) yield { value: parseJson(open, `${path}, line ${line},`) as Value, line };
    open = "";
  }
  for await (const piece of textStream(path)) {
    for (const [index, part] of piece.split("\n").entries()) {
      if (index > 0) yield* finish();
      open += part;
    }
  }
  yield* finish();
}

export async function readJsonLines<Value>(path: string): Promise<Value[]> {
  const values: Value[] = [];
  for await (const { value } of jsonLines<Value>(path)) values.push(value);
  return values;
}
