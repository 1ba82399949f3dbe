// activity.json: what the process that holds a run is doing, or why the last one failed.
import { renameSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { hostname } from "node:os";
import { ASIDE_SUFFIX } from "../../support/files/durable.js";
import type { ProgressEvent } from "../../support/job.js";
import { jsonText } from "../../support/json.js";
import type { RunFolder } from "./run-folder.js";

const EVERY_MS = 1000;

export interface Activity {
  host: string;
  pid: number;
  progress?: ProgressEvent;
  failure?: string;
}

export class ActivityFile {
  private latest = { task: "", at: 0 };

  constructor(private readonly folder: RunFolder) {}

  write(news: Pick<Activity, "progress" | "failure"> = {}): void {
    const { activity } = this.folder;
    try {
      writeFileSync(activity + ASIDE_SUFFIX, jsonText({ host: hostname(), pid: process.pid, ...news }));
      renameSync(activity + ASIDE_SUFFIX, activity);
    } catch {
      // Only `status` reads it, and a run must not fail for that.
    }
  }

  note(progress: ProgressEvent): void {
    if (progress.task === this.latest.task && Date.now() - this.latest.at < EVERY_MS) return;
    this.latest = { task: progress.task, at: Date.now() };
    this.write({ progress });
  }
}

export function readActivity(folder: RunFolder): Promise<Activity | undefined> {
  return readFile(folder.activity, "utf8")
    .then(JSON.parse)
    .catch(() => undefined);
}
