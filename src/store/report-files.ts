// A report's files. Each is replaced whole, so a reader never sees half of one.

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ifMissing } from "../support/errors.js";
import { ASIDE_SUFFIX, remove } from "../support/files/durable.js";
import { announceWait, withLock } from "../support/files/lock.js";
import type { Job } from "../support/job.js";
import type { ReportFolder } from "./run/run-folder.js";
import { eventsFile } from "./run/tensorboard.js";

export function holdingReport<Result>(folder: ReportFolder, job: Job, work: () => Promise<Result>): Promise<Result> {
  return withLock(folder.lock, job, announceWait(job, "writing the report"), work);
}

/** Gathers a report's files, so that none is written if a user's file is in the way of one. */
export class ReportWriter {
  private readonly contents = new Map<string, string | Uint8Array>();

  constructor(readonly folder: ReportFolder) {}

  chart(file: string): string {
    return join(this.folder.charts, file);
  }

  add(path: string, text: string): void {
    this.contents.set(path, text);
  }

  /**
   * TensorBoard events carry a timestamp, so an earlier report's events are kept while the gains in its CSV are
   * unchanged.
   */
  async addGains(csv: string, events: Buffer[]): Promise<void> {
    const { files } = this.folder;
    const isSame = existsSync(files.events) && csv === (await readFile(files.csv, "utf8").catch(ifMissing));
    this.contents.set(files.events, isSame ? await readFile(files.events) : eventsFile(events));
    this.add(files.csv, csv);
  }

  /** Also removes what an earlier report had and this one hasn't, and what a crash left half-written. */
  async commit(): Promise<void> {
    const { ledger } = this.folder;
    const earlier = await ledger.files();
    await ledger.writeAll(this.contents);
    for (const path of earlier) await remove(path + ASIDE_SUFFIX);
    await ledger.lists.removeHalfWritten();
    await ledger.remove(...earlier.filter((path) => !this.contents.has(path)));
  }
}
