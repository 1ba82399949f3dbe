// Doing something again and again.

import { pause } from "./job.js";

/** False, at once, if the signal stops the wait. */
export function hasWaited(seconds: number, signal = new AbortController().signal): Promise<boolean> {
  return pause(seconds, { signal }).then(
    () => true,
    () => false,
  );
}

/** Does `chore` at intervals while `work` runs, and never after. A chore that fails is skipped, and can't fail the work. */
export async function repeatingDuring<Result>(
  work: () => Promise<Result>,
  intervalSeconds: number,
  chore: (signal: AbortSignal) => Promise<void>,
): Promise<Result> {
  const ended = new AbortController();
  async function repeat(): Promise<void> {
    while (await hasWaited(intervalSeconds, ended.signal)) await chore(ended.signal).catch(() => {});
  }
  const repeating = repeat();
  try {
    return await work();
  } finally {
    ended.abort();
    await repeating;
  }
}
