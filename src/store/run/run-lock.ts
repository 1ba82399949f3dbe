// One process at a time works in a run folder.

import { existsSync } from "node:fs";
import { readdir, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, DiskFullError, GainchainError, InputError, messageOf, StoppedError } from "../../support/errors.js";
import { ASIDE_SUFFIX, remove } from "../../support/files/durable.js";
import { withLock } from "../../support/files/lock.js";
import { isProgress, type Job, withPosition } from "../../support/job.js";
import { releaseEndedServers } from "../ownership/kept-models.js";
import { Ledger } from "../ownership/ledger.js";
import { ActivityFile, notingDevices, ProgressLog, readActivity } from "./activity.js";
import { type RunFolder, SWEEP_FILE } from "./run-folder.js";

/** `status` takes the lock for an instant, to see whether it is free. */
const LOCK_ATTEMPTS = 5;
const RUN_NAMES = /^((run|sweep|stateless)\.json|jsonl|phases|answers|charts|report\.html|gain\.(json|csv|svg))$/;

export class RunBusyError extends GainchainError {
  override name = "RunBusyError";
}

export async function checkIsOurs({ root, ledger }: RunFolder): Promise<void> {
  if (!existsSync(root)) return;
  const entries = await readdir(root).catch((error) => {
    throw new InputError(`${root} can't be a run folder: ${messageOf(error)}.`);
  });
  if (await new Ledger(root, "sweep").owns(join(root, SWEEP_FILE))) {
    throw new InputError(
      `${root} holds a sweep, but this recipe has no seeds or sweep. Choose another folder with --out.`,
    );
  }
  const isRun = (await ledger.files()).length > 0;
  // Other files, such as a scheduler's log, may be there. These would be mixed with the run's, or stop it later.
  const clash = entries.find((name) => !isRun && RUN_NAMES.test(name));
  if (clash)
    throw new InputError(`${root} isn't a run folder, and a run would overwrite its ${clash}. Choose another.`);
}

function explainFullDisk(error: unknown, folder: RunFolder): unknown {
  if (!["ENOSPC", "EDQUOT"].includes(codeOf(error) ?? "")) return error;
  const message = `The disk is full (${messageOf(error)}). Nothing saved in ${folder.root} is lost: free some space and resume.`;
  return new DiskFullError(message);
}

export async function withRunLock<Result, Event extends { type: string }>(
  folder: RunFolder,
  job: Job<Event>,
  work: (job: Job<Event>) => Promise<Result>,
): Promise<Result> {
  await checkIsOurs(folder);
  async function failIfStillBusy(attempts: number): Promise<void> {
    if (attempts < LOCK_ATTEMPTS) return;
    const holder = await readActivity(folder);
    const who = holder ? `process ${holder.pid} on ${holder.host}` : "another process";
    throw new RunBusyError(`${folder.root} is already being run by ${who}. Wait for it, or use another folder.`);
  }
  async function workWithLock(): Promise<Result> {
    const { ledger } = folder;
    await ledger.claim(folder.activity, folder.progress, folder.kernelLog);
    const activity = new ActivityFile(folder.activity);
    const progressLog = await ProgressLog.open(folder.progress);
    const emit: Job<Event>["emit"] = (event) => {
      if (isProgress(event)) {
        activity.note(event);
        progressLog.note(event);
      }
      job.emit(event);
    };
    activity.write();
    try {
      // A crash can leave these half-written, and what follows may have no reason to write them again.
      for (const path of [folder.jsonl, folder.record]) await remove(path + ASIDE_SUFFIX);
      await ledger.lists.removeHalfWritten();
      await releaseEndedServers(folder.root);
      const lockedJob = withPosition({ signal: job.signal, emit }, () => ({ activity: "preparing" }));
      const result = await notingDevices(activity, folder, () => work(lockedJob));
      await remove(folder.activity);
      return result;
    } catch (error) {
      if (error instanceof StoppedError || error instanceof InputError) await remove(folder.activity);
      else activity.write({ failure: messageOf(explainFullDisk(error, folder)) });
      throw error;
    } finally {
      // On a full disk this can wait for the next run.
      await ledger.forgetMissing().catch(() => {});
    }
  }
  return withLock(folder.lock, job, failIfStillBusy, workWithLock).catch((error) =>
    Promise.reject(explainFullDisk(error, folder)),
  );
}

/** Takes back all that a run wrote before it was refused. `existed` says what was there before it. */
export async function abandon(folder: RunFolder, existed: { root: boolean; lock: boolean }): Promise<void> {
  await folder.ledger.remove(folder.record, folder.activity, folder.progress, folder.kernelLog);
  await folder.report.ledger.remove(folder.report.files.page);
  if (!existed.lock) for (const lock of [folder.report.lock, folder.lock]) await remove(lock);
  if (!existed.root) await rmdir(folder.root);
}
