// A run's intake/: which version of which document or filing each period took, with a copy of its text.

import { createHash } from "node:crypto";
import { join } from "node:path";
import { omit } from "es-toolkit";
import { InputError } from "../../support/errors.js";
import { sha256 } from "../../support/files/cache.js";
import { checksummedText, readChecksummed } from "../../support/files/checksummed.js";
import { namesIn, removeHalfWritten, writeDurably } from "../../support/files/durable.js";
import { findDamage } from "../../support/files/hash.js";
import { readRange } from "../../support/files/text-files.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { INTAKE_RECORD, intakeTextsOf } from "../ownership/recognise.js";
import type { RunFolder } from "./run-folder.js";

interface TextRange {
  offset: number;
  size: number;
  hash: string;
}

/** One version of a document or a filing. */
export interface Item<Facts = unknown> {
  id: string;
  date: string;
  /** A hash of all that would make another copy a correction. */
  version: string;
  facts: Facts;
  text(): Promise<string>;
  /** Where the run keeps its text, once it does. */
  kept?: TextRange & { file: string };
}

/** What one period took: its own items, and late or corrected ones of earlier periods. */
export interface Batch<Facts = unknown> {
  period: string;
  /** A hash of the settings that its items were read with. */
  settings: string;
  items: Item<Facts>[];
  /** The user's questions on them. */
  questions?: unknown[] | undefined;
  /** The earlier periods that a gate had refused by the time that this one was taken, if any. */
  refused?: string[] | undefined;
}

interface BatchRecord extends Omit<Batch, "items"> {
  items: (Omit<Item, "text" | "kept"> & TextRange)[];
  textsHash: string;
}

/** Whether no run has recorded it yet. */
export function isNew({ items }: Batch): boolean {
  return items.some(({ kept }) => !kept);
}

async function recordNames(folder: RunFolder): Promise<string[]> {
  return (await namesIn(folder.intake)).filter((name) => INTAKE_RECORD.test(name)).sort();
}

async function readBatch(folder: RunFolder, name: string, job: Job): Promise<Batch> {
  const path = join(folder.intake, name);
  const record = await readChecksummed<BatchRecord>(path);
  const texts = intakeTextsOf(name);
  const damage = record ? await findDamage(folder.intake, { [texts]: record.textsHash }, job) : `${path} is damaged`;
  if (!record || damage)
    throw new InputError(`${damage}. Restore it, or add --replace to take every file again as it is now.`);
  const file = join(folder.intake, texts);
  const items = record.items.map(({ offset, size, hash, ...item }) => ({
    ...item,
    kept: { file, offset, size, hash },
    text: async () => (await readRange(file, () => [offset, size])).toString(),
  }));
  return { ...omit(record, ["textsHash"]), items };
}

/** In the order of their periods. */
export async function readIntake(folder: RunFolder, job: Job): Promise<Batch[]> {
  const batches: Batch[] = [];
  for (const name of await recordNames(folder)) batches.push(await readBatch(folder, name, job));
  return batches;
}

async function writeBatch(folder: RunFolder, batch: Batch, job: Job): Promise<void> {
  const path = join(folder.intake, `${batch.period}.json`);
  const items: BatchRecord["items"] = [];
  const textsHash = createHash("sha256");
  async function* texts(): AsyncGenerator<string> {
    let offset = 0;
    for (const item of batch.items) {
      throwIfStopped(job);
      const text = await item.text();
      const bytes = Buffer.from(text);
      items.push({ ...omit(item, ["text", "kept"]), offset, size: bytes.length, hash: sha256(bytes) });
      textsHash.update(bytes);
      offset += bytes.length;
      yield text;
    }
  }
  await folder.ledger.claim(intakeTextsOf(path));
  await writeDurably(intakeTextsOf(path), texts());
  await folder.ledger.write(path, checksummedText({ ...batch, items, textsHash: textsHash.digest("hex") }));
}

/** Makes these batches the folder's. Wherever a crash cuts this short, what is left is a chain's first periods. */
export async function writeIntake(folder: RunFolder, batches: Batch[], job: Job): Promise<void> {
  await removeHalfWritten(folder.intake);
  const pathOf = ({ period }: Batch): string => join(folder.intake, `${period}.json`);
  const isKept = (batch: Batch): boolean => batch.items[0]?.kept?.file === intakeTextsOf(pathOf(batch));
  const staying = batches.filter(isKept).map(pathOf);
  for (const name of (await recordNames(folder)).reverse()) {
    const path = join(folder.intake, name);
    if (!staying.includes(path)) await folder.ledger.remove(path, intakeTextsOf(path));
  }
  for (const batch of batches) if (!isKept(batch)) await writeBatch(folder, batch, job);
}
