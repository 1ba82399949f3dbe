// Checkpoints that are written for use outside a run, and the folder that `export` writes.

import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { handOverFiles } from "../core/chat/prompt-files.js";
import { USAGE_FILE } from "../engines/checkpoint/files.js";
import { withFolderAside, writeDurably } from "../support/files/durable.js";
import { jsonText } from "../support/json.js";
import { type Ledger, outputFolder } from "./ownership/ledger.js";

/** Has `write` fill a new checkpoint's folder, and completes it. */
export async function writeHandOver(
  folder: string,
  write: (folder: string) => Promise<unknown>,
  template: string | undefined,
): Promise<void> {
  await mkdir(folder);
  await write(folder);
  await completeHandOver(folder, template);
}

/**
 * Adds the prompt files to a checkpoint or an export that is still being written, and whose tokenizer files are copies,
 * never links.
 */
export async function completeHandOver(folder: string, template?: string): Promise<void> {
  for (const [file, text] of Object.entries(await handOverFiles(folder, template))) {
    await mkdir(dirname(join(folder, file)), { recursive: true });
    await writeFile(join(folder, file), text);
  }
}

export function exportFolder(path: string): Promise<Ledger> {
  return outputFolder(path, "export", "an export");
}

/** The earlier export stays if `fill` fails. `usage` becomes its gainchain.json. */
export function writeExport<Result>(
  ledger: Ledger,
  usage: object | null,
  fill: (aside: string) => Promise<Result>,
): Promise<Result> {
  return ledger.replaceFolder(ledger.root, async (aside) => {
    if (usage) await writeDurably(join(aside, USAGE_FILE), jsonText(usage));
    return fill(aside);
  });
}

/** Runs `work` with a temporary folder on the export's disk, since the system's seldom has room for a model. */
export function withRoomBeside(folder: string, work: (room: string) => Promise<void>): Promise<void> {
  return withFolderAside(folder, work, async () => {});
}
