// A restarted kernel reads the served state's files again, so they must be those that the server began with.

import { stat } from "node:fs/promises";
import { join } from "node:path";
import { checkpointFiles } from "../engines/checkpoint/files.js";
import type { OpenedCheckpoint } from "../engines/contract.js";
import { foldersOf } from "../store/ownership/kept-models.js";
import { RequestError } from "./errors.js";

export interface ServedFiles {
  checkpoint: OpenedCheckpoint;
  /** Throws if any has been changed or removed. */
  check(): Promise<void>;
}

/** Not hashes, which would read all the weights twice more for each start. */
async function stampsOf(checkpoint: OpenedCheckpoint): Promise<string> {
  const stamps: unknown[] = [];
  for (const folder of foldersOf(checkpoint)) {
    for (const file of await checkpointFiles(folder)) {
      const { ino, size, mtimeNs } = await stat(join(folder, file), { bigint: true });
      stamps.push(file, ino, size, mtimeNs);
    }
  }
  return stamps.join();
}

/** `name` is the source as the user wrote it. */
export async function servedFiles(checkpoint: OpenedCheckpoint, name: string): Promise<ServedFiles> {
  const atStart = await stampsOf(checkpoint);
  async function check(): Promise<void> {
    if ((await stampsOf(checkpoint).catch(() => undefined)) === atStart) return;
    const message = `The served state is gone: the files of ${name} or its base were changed or removed since this server started. Start it again.`;
    throw new RequestError(410, "served_state_gone", message);
  }
  return { checkpoint, check };
}
