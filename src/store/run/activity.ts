// What a run is doing: the latest in activity.json, and its history in progress.jsonl.
// Nothing is computed from either file, so a failure to write one never fails the run.

import { appendFileSync, renameSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { hostname } from "node:os";
import { deviceSampler } from "../../engines/hardware/device-use.js";
import type { DeviceUse } from "../../engines/hardware/gpus.js";
import { ASIDE_SUFFIX } from "../../support/files/durable.js";
import { FileCache } from "../../support/files/file-cache.js";
import type { ProgressEvent } from "../../support/job.js";
import { jsonLinesText, jsonText } from "../../support/json.js";
import { repeatingDuring } from "../../support/polling.js";
import { readLog } from "../logs.js";
import { readRunRecord } from "./records.js";
import type { RunFolder } from "./run-folder.js";

const INTERVAL_MS = 1000;
const DEVICE_INTERVAL_SECONDS = 5;
const TIMED_PHASES = 6;
/** Of one phase in progress.jsonl. The interval between lines doubles as they add up, so the maximum is seldom reached. */
const LINES = { perDoubling: 50, withEveryTask: 500, max: 1000 };

/** What the process that holds a run is doing, or why the last one failed. */
export interface Activity {
  host: string;
  pid: number;
  /** When this was written, in milliseconds on that host's clock. */
  time?: number;
  /** When this process began to train each of its latest phases, on the same clock. */
  trainingStarts?: { phase: string; time: number }[];
  devices?: DeviceUse[];
  progress?: ProgressEvent;
  failure?: string;
}

export class ActivityFile {
  private latest = { task: "", at: 0 };
  private activity: Activity = { host: hostname(), pid: process.pid };

  constructor(private readonly path: string) {}

  write(update: Partial<Activity> = {}): void {
    this.activity = { ...this.activity, ...update, time: Date.now() };
    try {
      writeFileSync(this.path + ASIDE_SUFFIX, jsonText(this.activity));
      renameSync(this.path + ASIDE_SUFFIX, this.path);
    } catch {
      // `status` then shows less.
    }
  }

  note(progress: ProgressEvent): void {
    if (progress.task === this.latest.task && Date.now() - this.latest.at < INTERVAL_MS) return;
    this.latest = { task: progress.task, at: Date.now() };
    const { phase, activity } = progress;
    const starts = this.activity.trainingStarts ?? [];
    const isStart = phase && activity === "training" && phase !== starts.at(-1)?.phase;
    const trainingStarts = isStart ? [...starts, { phase, time: Date.now() }].slice(-TIMED_PHASES) : starts;
    this.write({ progress, trainingStarts });
  }
}

/** Notes the devices' use while `work` runs. Only the run's own process can, since a reader may be on another host. */
export function notingDevices<Result>(
  activity: ActivityFile,
  folder: RunFolder,
  work: () => Promise<Result>,
): Promise<Result> {
  const records = new FileCache();
  const sample = deviceSampler();
  async function note(signal: AbortSignal): Promise<void> {
    const record = await records.get(folder.record, () => readRunRecord(folder));
    activity.write({ devices: await sample(record?.hardware?.device === "cuda", signal) });
  }
  return repeatingDuring(work, DEVICE_INTERVAL_SECONDS, note);
}

export function readActivity(folder: RunFolder): Promise<Activity | undefined> {
  return readFile(folder.activity, "utf8")
    .then(JSON.parse)
    .catch(() => undefined);
}

/** A sample of a run's progress events: each task's first and last, and some between. */
export class ProgressLog {
  private latest = { task: "", at: 0, hasEnded: false };
  /** Lines wait here while the run only prepares, so a command that is refused or has nothing to do adds none. */
  private pending = "";
  private isComputing = false;

  private constructor(
    private readonly path: string,
    private readonly linesByPhase: Map<string | undefined, number>,
    private endsTorn: boolean,
  ) {}

  static async open(path: string): Promise<ProgressLog> {
    const { records, endsTorn } = await readLog<ProgressEvent>(path, "task");
    const linesByPhase = new Map<string | undefined, number>();
    for (const { phase } of records) linesByPhase.set(phase, (linesByPhase.get(phase) ?? 0) + 1);
    return new ProgressLog(path, linesByPhase, endsTorn);
  }

  note(event: ProgressEvent): void {
    const { task, phase, done, total } = event;
    const now = Date.now();
    const lines = this.linesByPhase.get(phase) ?? 0;
    const hasEnded = total !== null && done >= total;
    const startsOrEnds = task !== this.latest.task || (hasEnded && !this.latest.hasEnded);
    const isDue = now - this.latest.at >= INTERVAL_MS * 2 ** Math.floor(lines / LINES.perDoubling);
    if (lines >= LINES.max || !(isDue || (startsOrEnds && lines < LINES.withEveryTask))) return;

    this.latest = { task, at: now, hasEnded };
    this.linesByPhase.set(phase, lines + 1);
    this.pending += jsonLinesText([{ time: new Date(now).toISOString(), ...event }]);
    this.isComputing ||= event.activity !== "preparing";
    if (this.isComputing) this.flush();
  }

  /** Synchronous, so that no write is in flight when the run gives up its lock. */
  private flush(): void {
    try {
      appendFileSync(this.path, (this.endsTorn ? "\n" : "") + this.pending);
      this.endsTorn = false;
    } catch {
      this.endsTorn = true;
    }
    this.pending = "";
  }
}
