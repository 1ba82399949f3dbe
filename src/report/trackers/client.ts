// One tracker's client, in a child process. Its failures become warnings, and never stop the run.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pythonWith } from "../../engines/torch/python.js";
import { messageOf } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { timeoutSeconds } from "../../support/limits.js";
import { packageFolder } from "../../support/places.js";
import { killGroup } from "../../support/process/child.js";
import type { TrackerName } from "../settings.js";

const PROGRAM = join(packageFolder, "integrations", "trackers", "track.py");
/** With the last two, MLflow's light package can write its default store, a file of SQLite. */
const REQUIREMENTS = { mlflow: ["mlflow-skinny>=3.7,<4", "sqlalchemy", "alembic"], wandb: ["wandb>=0.22,<1"] };
const TICK_MS = 100;
const STOPPING_SECONDS = 3;

export interface Client {
  send(message: object): void;
  /** Waits for the client to finish, as long as it makes progress. */
  close(): Promise<void>;
}

export function openClient(name: TrackerName, job: Job): Client {
  const queued: string[] = [];
  let write = (line: string): unknown => queued.push(line);
  let isGivenUp = false;
  let idleSeconds = 0;
  const warn = (cause: string): void => {
    const message = `${name} gets no more of this run: ${cause}\nThe run doesn't depend on it. When that is fixed, "gainchain resume" sends what is missing.`;
    if (!isGivenUp && !job.signal.aborted) job.emit({ type: "warning", message });
    write = () => {};
    isGivenUp = true;
  };

  async function start() {
    // The installation's progress would alternate with the run's on one line.
    const quiet: Job = { ...job, emit: (event) => event.type !== "progress" && job.emit(event) };
    const python = await pythonWith(name, REQUIREMENTS[name], quiet);
    // Imported on use, since its hundred files would slow the start of every run.
    const { execa } = await import("execa");
    // Detached, so that Ctrl-C lets the child send the last steps. The child exits when its stdin closes.
    const child = execa(python, ["-B", PROGRAM, name], { reject: false, detached: true, buffer: { stdout: false } });
    child.stdin.on("error", () => {});
    child.stdout.on("data", () => {
      idleSeconds = 0;
    });
    write = (line) => child.stdin.write(line);
    for (const line of queued.splice(0)) write(line);
    const ended = child.then(({ failed, stderr, shortMessage }) => {
      const lines = stderr?.trim().split("\n") ?? [];
      if (failed)
        warn(
          lines.findLast((line) => /^[\w.]*(Error|Exception)\b/.test(line)) ?? (lines.at(-1) || String(shortMessage)),
        );
      return true;
    });
    return { child, ended };
  }
  const started = start().catch((error) => warn(messageOf(error)));

  return {
    send: (message) => void write(`${JSON.stringify(message)}\n`),
    async close() {
      const { child, ended } = (await started) ?? {};
      if (!child) return;
      child.stdin.end();
      let stoppingSeconds = 0;
      while (!(await Promise.race([ended, sleep(TICK_MS, false)]))) {
        idleSeconds += TICK_MS / 1000;
        if (job.signal.aborted) stoppingSeconds += TICK_MS / 1000;
        if (idleSeconds < timeoutSeconds("program") && stoppingSeconds < STOPPING_SECONDS) continue;
        warn(`it has taken nothing for ${Math.round(idleSeconds)} seconds.`);
        // The child's subprocesses may hold the pipes open.
        for (const stream of [child.stdout, child.stderr]) stream.destroy();
        return killGroup(child);
      }
    },
  };
}
