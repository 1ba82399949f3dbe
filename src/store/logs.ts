// JSON Lines files that are appended to. A crash or a full disk can tear any line, and costs only that line.

import { open, readFile } from "node:fs/promises";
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

/** Every record has `key`, and no object within one has. */
export async function readLog<Entry>(path: string, key: keyof Entry & string): Promise<Log<Entry>> {
  const text = (await readFile(path, "utf8").catch(ifMissing)) ?? "";
  const wholeLines = text.slice(0, text.lastIndexOf("\n") + 1);
  const byLine = wholeLines
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => recordIn<Entry>(line, key));
  return { records: byLine.flat(), wholeLines, endsTorn: text !== wholeLines || byLine.at(-1)?.length === 0 };
}
