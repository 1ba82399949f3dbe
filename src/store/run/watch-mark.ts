// How `status` knows that `run --watch` is waiting on a folder, though it holds no run's lock between runs.

import { closeSync, existsSync, openSync, rmSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { tryLock } from "fs-native-extensions";
import { ifMissing } from "../../support/errors.js";
import { isLocked } from "../../support/files/lock.js";
import { LEDGER_FOLDER } from "../ownership/file-lists.js";

const markIn = (root: string): string => join(root, LEDGER_FOLDER, "watch.lock");

/** A locked file, which holds the watcher's last failure. Only `status` reads it, so a failure to write it is ignored. */
export class WatchMark {
  private held: { path: string; descriptor: number } | undefined;

  /** Does nothing until a run has made the folder, or while another watcher has marked it. */
  note(root: string, failure = ""): void {
    const path = markIn(root);
    try {
      if (this.held && (this.held.path !== path || !existsSync(path))) this.release();
      if (!this.held) {
        const descriptor = openSync(path, "a");
        if (tryLock(descriptor)) this.held = { path, descriptor };
        else closeSync(descriptor);
      }
      if (this.held) writeFileSync(path, failure);
    } catch {
      // `status` then says that the run is done or has stopped.
    }
  }

  release(): void {
    if (!this.held) return;
    rmSync(this.held.path, { force: true });
    closeSync(this.held.descriptor);
    this.held = undefined;
  }
}

/** Undefined unless a living process watches the folder. */
export async function readWatchMark(root: string): Promise<{ failure: string | null } | undefined> {
  if (!(await isLocked(markIn(root)))) return undefined;
  return { failure: (await readFile(markIn(root), "utf8").catch(ifMissing)) || null };
}
