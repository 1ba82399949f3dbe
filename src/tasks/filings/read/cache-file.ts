// The on-disk cache of one file's parsed filings. A data set can be larger than memory, and is parsed only once.
// A cache file holds the bodies, then a JSON line for each entry, then where those lines start and their hash.

import { GainchainError, ifMissing } from "../../../support/errors.js";
import { markUsed, removeEntry, sha256, writeEntry } from "../../../support/files/cache.js";
import { readRange } from "../../../support/files/text-files.js";
import type { Body, ParsedFiling } from "../filing.js";

const OFFSET_CHARS = 16;
const TRAILER_CHARS = OFFSET_CHARS + 64;

export interface Fault {
  place: string | null;
  fault: string;
}

export interface CachedFiling extends Omit<ParsedFiling, "body"> {
  /** The items found, separated by spaces. */
  items: string;
  /** The items that only point to something that wasn't found. */
  pointers?: string[] | undefined;
  /** The text's length, or zero if it is blank. */
  chars: number;
  offset: number;
  size: number;
  hash: string;
  textKey: string;
}

/** A hash that ignores ASCII case and whitespace. It loops over bytes, since a regex is several times slower. */
export function textKeyOf(text: string): string {
  const bytes = Buffer.from(text.replaceAll("\u00a0", " "));
  let kept = 0;
  for (let place = 0; place < bytes.length; place++) {
    const byte = bytes[place] as number;
    bytes[kept] = byte >= 0x41 && byte <= 0x5a ? byte + 0x20 : byte;
    kept += Number(byte > 0x20);
  }
  return sha256(bytes.subarray(0, kept)).slice(0, 24);
}

export async function writeCacheFile(path: string, contents: AsyncIterable<ParsedFiling | Fault>): Promise<void> {
  async function* pieces(): AsyncGenerator<Buffer> {
    const lines: Buffer[] = [];
    let offset = 0;
    const list = (entry: CachedFiling | Fault): number => lines.push(Buffer.from(`${JSON.stringify(entry)}\n`));
    for await (const content of contents) {
      if ("fault" in content) {
        list(content);
        continue;
      }
      const { body, ...filing } = content;
      const { text, ...rest } = body;
      const bytes = Buffer.from(`${JSON.stringify(rest)}\n${text}`);
      const items = Object.keys({ ...body.items, ...body.followed }).join(" ");
      const chars = /\S/.test(text) ? text.length : 0;
      const location = { offset, size: bytes.length, hash: sha256(bytes) };
      list({ ...filing, items, pointers: body.pointers, chars, ...location, textKey: textKeyOf(text) });
      offset += bytes.length;
      yield bytes;
    }
    const listing = Buffer.concat(lines);
    yield listing;
    yield Buffer.from(String(offset).padStart(OFFSET_CHARS) + sha256(listing));
  }
  await writeEntry(path, pieces());
}

/** Undefined if the cache file is missing or damaged. */
export async function readCacheFile(path: string): Promise<(CachedFiling | Fault)[] | undefined> {
  const trailer = await readRange(path, (size) => [Math.max(0, size - TRAILER_CHARS), TRAILER_CHARS]).catch(ifMissing);
  const offset = Number(trailer?.toString("latin1", 0, OFFSET_CHARS).match(/^ *\d+$/)?.[0]);
  if (!trailer || Number.isNaN(offset)) return undefined;
  const listing = await readRange(path, (size) => [offset, Math.max(0, size - TRAILER_CHARS - offset)]);
  if (sha256(listing) !== trailer.toString("latin1", OFFSET_CHARS)) return undefined;
  await markUsed(path);
  const entries: (CachedFiling | Fault)[] = [];
  for (let start = 0, end = 0; start < listing.length; start = end + 1) {
    end = listing.indexOf("\n", start);
    entries.push(JSON.parse(listing.toString("utf8", start, end)));
  }
  return entries;
}

export interface BodyPlace extends Pick<CachedFiling, "offset" | "size" | "hash"> {
  cacheFile: string;
}

async function bodyBytes({ cacheFile, offset, size, hash }: BodyPlace): Promise<Buffer> {
  const bytes = await readRange(cacheFile, () => [offset, size]).catch(ifMissing);
  if (!bytes || sha256(bytes) !== hash) {
    await removeEntry(cacheFile);
    throw new GainchainError(
      `The cached copy of some filings, ${cacheFile}, was damaged or deleted. Run the command again.`,
    );
  }
  return bytes;
}

/** The body as it is stored, for a copy that `readBody` can read. */
export async function readBodyText(place: BodyPlace): Promise<string> {
  return (await bodyBytes(place)).toString();
}

export async function readBody(place: BodyPlace): Promise<Body> {
  const bytes = await bodyBytes(place);
  const lineEnd = bytes.indexOf("\n");
  return { ...JSON.parse(bytes.toString("utf8", 0, lineEnd)), text: bytes.toString("utf8", lineEnd + 1) };
}
