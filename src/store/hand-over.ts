import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { handOverFiles } from "../core/chat/prompt-files.js";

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

/** For a checkpoint or an export that is still being written. Its tokenizer files are copies, never links. */
export async function completeHandOver(folder: string, template?: string): Promise<void> {
  for (const [file, text] of Object.entries(await handOverFiles(folder, template))) {
    await mkdir(dirname(join(folder, file)), { recursive: true });
    await writeFile(join(folder, file), text);
  }
}
