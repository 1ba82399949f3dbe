// JSON records that carry a checksum, so that a damaged record is detected and treated as absent.
import { readFile } from "node:fs/promises";
import { ifMissing } from "../errors.js";
import { jsonText } from "../json.js";
import { writeDurably } from "./durable.js";
import { digest } from "./hash.js";

export function checksummedText(record: object): string {
  return jsonText({ ...record, checksum: digest(record) });
}

export function writeChecksummed(path: string, record: object): Promise<void> {
  return writeDurably(path, checksummedText(record));
}

export async function readChecksummed<Record>(path: string, onDamage?: () => void): Promise<Record | undefined> {
  const text = await readFile(path, "utf8").catch(ifMissing);
  if (text === undefined) return undefined;
  try {
    const { checksum, ...record } = JSON.parse(text);
    if (checksum === digest(record)) return record;
  } catch {
    // Not JSON any more: damaged as well.
  }
  onDamage?.();
  return undefined;
}
