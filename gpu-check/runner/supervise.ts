// Runs one part in a process of its own, under its time limit.

import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { killGroup } from "../../src/support/process/child.js";
import type { Workplace } from "./part.js";
import { conclude, type Entry, enter, type Result } from "./result.js";

const LOG_KEPT = 16_000;
const LAST_WORDS_MS = 2000;

/** Fills in `result`, and calls `save` at each change. `stop` ends the part as its limit does. */
export async function supervise(
  result: Result,
  place: Workplace,
  { env, save, stop }: { env: NodeJS.ProcessEnv; save: () => void; stop: AbortSignal },
): Promise<void> {
  const startedAt = performance.now();
  const child = fork(join(import.meta.dirname, "one-part.js"), [result.part, JSON.stringify(place)], {
    env,
    detached: true,
    stdio: ["ignore", "pipe", "pipe", "ipc"],
  });
  function changed(): void {
    result.seconds = Math.round(performance.now() - startedAt) / 1000;
    save();
  }
  // Kernels have groups of their own, but end with the process that started them.
  const endGroup = (): void => killGroup(child);
  child.on("message", (entry: Entry) => {
    enter(result, entry);
    changed();
  });
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on("data", (text: Buffer) => {
      process.stderr.write(text);
      result.log = (result.log + text.toString()).slice(-LOG_KEPT);
      changed();
    });
  }
  result.status = "running";
  changed();

  let timedOut = false;
  const limit = setTimeout(() => {
    timedOut = true;
    endGroup();
  }, 1000 * result.limitSeconds);
  stop.addEventListener("abort", endGroup);
  const closed = new Promise((resolve) => child.once("close", resolve));
  const [status, signal] = await once(child, "exit").catch((error: Error) => [error.message]);
  clearTimeout(limit);
  stop.removeEventListener("abort", endGroup);
  endGroup();
  // A stray process that holds its pipes open must not hold up the next part.
  await Promise.race([closed, sleep(LAST_WORDS_MS, undefined, { ref: false })]);
  if (status !== 0 && !timedOut) result.errors.push(`Its process ended with ${signal ?? `status ${status}`}.`);
  conclude(result, timedOut);
  changed();
}
