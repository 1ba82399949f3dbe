// JSON Lines files that are appended to. A crash or a full disk can tear any line, and costs only that line.

import { createReadStream } from "node:fs";
import { open, readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { ifMissing } from "../support/errors.js";
import { jsonLinesText } from "../support/json.js";

const NEWLINE = 0x0a;

/** Starts a new line after a torn one. */
export async function appendRecord(path: string, record: object, { flush = false } = {}): Promise<void> {
  const file = await open(path, "a+");
  try {
    const { size } = await file.stat();
    const last = Buffer.of(NEWLINE);
    if (size > 0) await file.read(last, 0, 1, size - 1);
    await file.appendFile((last[0] === NEWLINE ? "" : "\n") + jsonLinesText([record]));
    if (flush) await file.sync();
  } finally {
    await file.close();
  }
}

/** A line may be a torn record with a whole one behind it, where a writer didn't start a new line. */
function recordIn<Entry>(line: string, key: string): Entry[] {
  for (let start = line.indexOf('{"'); start >= 0; start = line.indexOf('{"', start + 1)) {
    try {
      const record = JSON.parse(line.slice(start));
      if (key in record) return [record];
    } catch {
      // The record may begin further on.
    }
  }
  return [];
}

export interface Log<Entry> {
  records: Entry[];
  /** The text up to the last newline. */
  wholeLines: string;
  /** Whether anything follows the last record, which is then torn or still being written. */
  endsTorn: boolean;
}

function recordsByLine<Entry>(wholeLines: string, key: string): Entry[][] {
  return wholeLines
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => recordIn<Entry>(line, key));
}

/** Every record has `key`, and no object within one has. */
export async function readLog<Entry>(path: string, key: keyof Entry & string): Promise<Log<Entry>> {
  const text = (await readFile(path, "utf8").catch(ifMissing)) ?? "";
  const wholeLines = text.slice(0, text.lastIndexOf("\n") + 1);
  const byLine = recordsByLine<Entry>(wholeLines, key);
  return { records: byLine.flat(), wholeLines, endsTorn: text !== wholeLines || byLine.at(-1)?.length === 0 };
}

/** Follows a log that another process appends to or replaces, and parses each line once. */
export class GrowingLog<Entry> {
  private records: Entry[] = [];
  /** The last whole line that was read, and where it ends. */
  private last = { line: Buffer.alloc(0), end: 0 };

  constructor(
    private readonly path: string,
    private readonly key: keyof Entry & string,
  ) {}

  /** All the records so far. */
  async read(): Promise<Entry[]> {
    const { line, end } = this.last;
    const tail =
      (await buffer(createReadStream(this.path, { start: end - line.length })).catch(ifMissing)) ?? Buffer.of();
    // If that line is no longer in its place, the log has been replaced.
    if (!tail.subarray(0, line.length).equals(line)) {
      this.records = [];
      this.last = { line: Buffer.alloc(0), end: 0 };
      return this.read();
    }
    const added = tail.subarray(line.length, tail.lastIndexOf(NEWLINE) + 1);
    if (added.length === 0) return this.records;
    this.records = this.records.concat(recordsByLine<Entry>(added.toString(), this.key).flat());
    this.last = { line: Buffer.from(added.subarray(added.lastIndexOf(NEWLINE, -2) + 1)), end: end + added.length };
    return this.records;
  }
}
