// The states saved within one training, from which it resumes.

import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { uniq } from "es-toolkit";
import type { Learner, LearnerSnapshot } from "../../core/learner.js";
import { readChecksummed, writeChecksummed } from "../../support/files/checksummed.js";
import { removeHalfWritten } from "../../support/files/durable.js";
import { type FileHashes, findDamage, hashFiles } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import type { Ledger } from "../ownership/ledger.js";
import type { TrainingFolder } from "./run-folder.js";

const KEPT = 2;
const NAME = /^[0-9a-f]{16}-step-\d+$/;
const RECORD = "state.json";

interface StateRecord extends LearnerSnapshot {
  sha256: FileHashes;
}

export class SavedStates {
  private readonly folder: string;
  private readonly ledger: Ledger;
  private readonly prefix: string;
  private syncing = Promise.resolve();

  /** States are named after their training, so those of other settings are left alone, and never used. */
  constructor({ states, ledger }: TrainingFolder, trainingId: string) {
    this.folder = states;
    this.ledger = ledger;
    this.prefix = `${trainingId.slice(0, 16)}-step-`;
  }

  private async names(): Promise<string[]> {
    const files = (await this.ledger.files(this.folder)).filter((file) => existsSync(file));
    return uniq(files.map((file) => basename(dirname(file)))).filter((name) => NAME.test(name));
  }

  private async newestFirst(): Promise<string[]> {
    const names = (await this.names()).filter((name) => name.startsWith(this.prefix)).sort();
    return names.reverse().map((name) => join(this.folder, name));
  }

  async hasOthers(): Promise<boolean> {
    return (await this.names()).some((name) => !name.startsWith(this.prefix));
  }

  private pathOf(step: number): string {
    return join(this.folder, this.prefix + String(step).padStart(9, "0"));
  }

  /** Restores the learner from the newest intact state, or from the state of `step`. Returns whether there was one. */
  async restore(learner: Learner, job: Job, step?: number): Promise<boolean> {
    await removeHalfWritten(this.folder);
    for (const state of await this.newestFirst()) {
      if (step !== undefined && state !== this.pathOf(step)) continue;
      const record = await readChecksummed<StateRecord>(join(state, RECORD));
      const damage = record ? await findDamage(state, record.sha256, job) : `${join(state, RECORD)} is damaged`;
      if (record && !damage) {
        const { sha256: _, ...snapshot } = record;
        await learner.restore(state, snapshot);
        return true;
      }
      const message = `The saved state ${damage}. Going back to the one before, or to the start.`;
      job.emit({ type: "warning", message });
      await this.ledger.remove(state);
    }
    return false;
  }

  /**
   * Returns once the learner has written its tensors. Hashing and syncing go on in the background. The states of
   * `spared` steps are never deleted.
   */
  async save(learner: Learner, spared: number[] = []): Promise<void> {
    await this.settled();
    await new Promise<void>((resolve, reject) => {
      this.syncing = this.write(learner, spared, resolve);
      this.syncing.catch(reject);
    });
  }

  private async write(learner: Learner, spared: number[], onWritten: () => void): Promise<void> {
    const { snapshot } = learner;
    await this.ledger.replaceFolder(this.pathOf(snapshot.steps.length), async (aside) => {
      await learner.save(aside);
      onWritten();
      // A stop signal is what asks for a save, so it mustn't interrupt the hashing.
      const sha256 = await hashFiles(aside, { signal: new AbortController().signal });
      await writeChecksummed(join(aside, RECORD), { sha256, ...snapshot } satisfies StateRecord);
    });
    for (const old of (await this.newestFirst()).slice(KEPT)) {
      if (!spared.some((step) => this.pathOf(step) === old)) await this.ledger.remove(old);
    }
  }

  /** Waits until the last state is safe on disk, and throws if it couldn't be made so. */
  settled(): Promise<void> {
    return this.syncing;
  }
}
