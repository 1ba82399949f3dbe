// A report's files. Each is replaced whole, so a reader never sees half of one.

import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { ASIDE_SUFFIX, remove, writeIfChanged } from "../support/durable.js";
import { ifMissing } from "../support/errors.js";
import type { ReportFolder } from "./run-folder.js";
import { writeEvents } from "./tensorboard.js";

export class ReportWriter {
  private readonly written = new Set<string>();

  constructor(readonly folder: ReportFolder) {}

  chart(file: string): string {
    return join(this.folder.charts, file);
  }

  /** Says whether the file changed. */
  write(path: string, text: string): Promise<boolean> {
    this.written.add(path);
    return writeIfChanged(path, text);
  }

  /** Events carry the time, so they are written only if `isNew` or absent. */
  async writeEvents(events: Buffer[], isNew: boolean): Promise<void> {
    const path = this.folder.files.events;
    this.written.add(path);
    if (isNew || !existsSync(path)) await writeEvents(path, events);
  }

  /** Removes what an earlier report had and this one hasn't, and what a crash left half-written. */
  async removeStale(): Promise<void> {
    const charts = ((await readdir(this.folder.charts).catch(ifMissing)) ?? []).map((file) => this.chart(file));
    const files = Object.values(this.folder.files).flatMap((path) => [path, path + ASIDE_SUFFIX]);
    for (const path of [...charts, ...files]) if (!this.written.has(path)) await remove(path);
  }
}
