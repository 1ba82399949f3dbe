// Checkpoints that are written for use outside a run, and the folder that `export` writes.

import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { handOverFiles } from "../core/chat/prompt-files.js";
import { editedJsonText } from "../engines/checkpoint/config-text.js";
import { BASE_FILE, USAGE_FILE } from "../engines/checkpoint/files.js";
import { hasOwnHead, storedTensors } from "../engines/in-process/weights.js";
import type { BaseReference } from "../hub/bases.js";
import { withFolderAside, writeDurably } from "../support/files/durable.js";
import { readText } from "../support/files/text-files.js";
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

/** vLLM goes by `tie_word_embeddings` alone, and would drop a head that transformers uses. */
export async function untieOwnHead(folder: string): Promise<void> {
  if (!(await hasOwnHead(await storedTensors(folder)))) return;
  const path = join(folder, "config.json");
  const untied = editedJsonText(await readText(path), path, (config) => ({ ...config, tie_word_embeddings: false }));
  await writeFile(path, untied);
}

export function writeBaseReference(folder: string, base: BaseReference): Promise<void> {
  return writeFile(join(folder, BASE_FILE), jsonText(base));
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
export function withRoomBeside<Result>(folder: string, work: (room: string) => Promise<Result>): Promise<Result> {
  return withFolderAside(folder, work, async () => {});
}
