// The operating system's own locks, which end with their process however it dies.
import { mkdir, open } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { tryLock } from "fs-native-extensions";
import { ifMissing } from "../errors.js";
import { type Job, throwIfStopped } from "../job.js";

const POLL_MS = 100;

/** Runs `work` holding the lock. `whileWaiting` is called before each new try, and may throw to give up. */
export async function withLock<Result>(
  path: string,
  job: Pick<Job, "signal">,
  whileWaiting: (tries: number) => void | Promise<void>,
  work: () => Promise<Result>,
): Promise<Result> {
  await mkdir(dirname(path), { recursive: true });
  const file = await open(path, "a");
  try {
    for (let tries = 1; !tryLock(file.fd); tries++) {
      throwIfStopped(job);
      await whileWaiting(tries);
      await sleep(POLL_MS);
    }
    return await work();
  } finally {
    await file.close();
  }
}

/** A `whileWaiting` that says once what is being waited for. */
export function announceWait(job: Job, what: string): (tries: number) => void {
  return (tries) => {
    if (tries === 1) job.emit({ type: "info", message: `Waiting for another process to finish ${what}` });
  };
}

export async function isLocked(path: string): Promise<boolean> {
  const file = await open(path).catch(ifMissing);
  if (!file) return false;
  try {
    return !tryLock(file.fd, { shared: true });
  } finally {
    await file.close();
  }
}
