// Doing something again and again.

import { setTimeout as sleep } from "node:timers/promises";

/** Resolves to false, at once, if the signal stops it. */
export function pause(milliseconds: number, signal?: AbortSignal): Promise<boolean> {
  return sleep(milliseconds, true, { signal }).catch(() => false);
}

/** Does `chore` at intervals while `work` runs, and never after. A chore that fails is skipped, and can't fail the work. */
export async function repeatingDuring<Result>(
  work: () => Promise<Result>,
  intervalMs: number,
  chore: (signal: AbortSignal) => Promise<void>,
): Promise<Result> {
  const ended = new AbortController();
  async function repeat(): Promise<void> {
    while (await pause(intervalMs, ended.signal)) await chore(ended.signal).catch(() => {});
  }
  const repeating = repeat();
  try {
    return await work();
  } finally {
    ended.abort();
    await repeating;
  }
}
