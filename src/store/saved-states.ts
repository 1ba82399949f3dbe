// The states saved within one training, from which it resumes.

import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { Learner, LearnerSnapshot } from "../core/learner.js";
import { readChecksummed, writeChecksummed } from "../support/checksummed.js";
import { ASIDE_SUFFIX, remove, writeFolder } from "../support/durable.js";
import { ifMissing } from "../support/errors.js";
import { type FileHashes, findDamage, hashFiles } from "../support/hash.js";
import type { Job } from "../support/job.js";

const KEPT = 2;
const RECORD = "state.json";

interface StateRecord extends LearnerSnapshot {
  sha256: FileHashes;
}

export class SavedStates {
  private readonly prefix: string;
  private syncing = Promise.resolve();

  /** States are named after their training, so those of other settings are left alone, and never used. */
  constructor(
    private readonly folder: string,
    trainingId: string,
  ) {
    this.prefix = `${trainingId.slice(0, 16)}-step-`;
  }

  private async names(): Promise<string[]> {
    const names = (await readdir(this.folder).catch(ifMissing)) ?? [];
    return names.sort().reverse();
  }

  private async newestFirst(): Promise<string[]> {
    const own = (await this.names()).filter((name) => name.startsWith(this.prefix) && !name.endsWith(ASIDE_SUFFIX));
    return own.map((name) => join(this.folder, name));
  }

  async hasOthers(): Promise<boolean> {
    return (await this.names()).some((name) => !name.startsWith(this.prefix));
  }

  /** Brings the learner to the newest whole state, if there is one. */
  async restore(learner: Learner, job: Job): Promise<void> {
    for (const name of await this.names()) if (name.endsWith(ASIDE_SUFFIX)) await remove(join(this.folder, name));
    for (const state of await this.newestFirst()) {
      const record = await readChecksummed<StateRecord>(join(state, RECORD));
      const damage = record ? await findDamage(state, record.sha256, job) : `${join(state, RECORD)} is damaged`;
      if (record && !damage) {
        const { sha256: _, ...snapshot } = record;
        return learner.restore(state, snapshot);
      }
      job.emit({
        type: "warning",
        message: `The saved state ${damage}. Going back to the one before, or to the start.`,
      });
      await remove(state);
    }
  }

  /** Returns once the learner has written its tensors. Hashing and syncing them goes on while it trains. */
  async save(learner: Learner): Promise<void> {
    await this.settled();
    await new Promise<void>((written, failed) => {
      this.syncing = this.write(learner, written);
      this.syncing.catch(failed);
    });
  }

  private async write(learner: Learner, onWritten: () => void): Promise<void> {
    const { snapshot } = learner;
    await writeFolder(
      join(this.folder, this.prefix + String(snapshot.steps.length).padStart(9, "0")),
      async (aside) => {
        await learner.save(aside);
        onWritten();
        // Saving is what a stop signal asks for, so none may interrupt it.
        const sha256 = await hashFiles(aside, { signal: new AbortController().signal });
        await writeChecksummed(join(aside, RECORD), { sha256, ...snapshot } satisfies StateRecord);
      },
    );
    for (const old of (await this.newestFirst()).slice(KEPT)) await remove(old);
  }

  /** Waits until the last state is safe on disk, and throws if it couldn't be made so. */
  settled(): Promise<void> {
    return this.syncing;
  }
}
