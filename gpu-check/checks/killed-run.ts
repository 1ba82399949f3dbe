// Runs the bundled command, and kills its kernel and then its controller in mid-phase.
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { packageFolder } from "../../src/support/places.js";
import type { Recorder } from "../runner/part.js";

const ORPHAN_SECONDS = 20;

export function gainchain(...args: string[]) {
  return execa(process.execPath, [join(packageFolder, "dist", "cli", "main.js"), ...args], { stdin: "ignore" });
}

/** From /proc, since a bare machine may have no ps. Undefined once the process has ended. */
async function parentOf(pid: number): Promise<number | undefined> {
  const stat = await readFile(`/proc/${pid}/stat`, "utf8").catch(() => "");
  const [state, parent] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return parent && state !== "Z" ? Number(parent) : undefined;
}

async function kernelOf(controller: number | undefined): Promise<number> {
  for (const pid of (await readdir("/proc")).map(Number).filter(Boolean)) {
    if ((await parentOf(pid)) !== controller) continue;
    if ((await readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "")).includes("gainchain_kernel")) return pid;
  }
  throw new Error("The controller has no kernel.");
}

async function secondsToEnd(pid: number): Promise<number> {
  const startedAt = performance.now();
  const seconds = (): number => (performance.now() - startedAt) / 1000;
  while ((await parentOf(pid)) !== undefined && seconds() <= ORPHAN_SECONDS) await sleep(20);
  return seconds();
}

/** Each kill comes once its phase has taken `step` steps. The run is then resumed to its end. */
export async function killedRun(
  record: Recorder,
  recipe: string,
  out: string,
  kills: { kernel: string; controller: string; step: number },
): Promise<void> {
  const controller = gainchain("run", recipe, "--out", out);
  const ended = controller.catch((error: { stderr: string }) => error);
  async function reached(phase: string, step: number): Promise<void> {
    const file = join(out, "phases", phase, "steps.jsonl");
    while ((await readFile(file, "utf8").catch(() => "")).split("\n").length <= step) {
      const early = await Promise.race([ended, sleep(2)]);
      if (early) throw new Error(`The run ended before step ${step} of ${phase}.\n${early.stderr}`);
    }
  }
  /** Looks for the kernel first, since a GPU would finish the phase meanwhile. */
  async function kernelAtStep(phase: string): Promise<number> {
    await reached(phase, 1);
    const kernel = await kernelOf(controller.pid);
    await reached(phase, kills.step);
    return kernel;
  }

  try {
    process.kill(-(await kernelAtStep(kills.kernel)), "SIGKILL");
    const kernel = await kernelAtStep(kills.controller);
    controller.kill("SIGKILL");
    record.atMost("seconds by which the kernel outlived its controller", await secondsToEnd(kernel), ORPHAN_SECONDS);
  } finally {
    controller.kill("SIGKILL");
  }
  const said = `${(await ended).stderr}\n${(await gainchain("resume", out)).stderr}`;
  // A phase that started afresh, or had finished, would match an unbroken one without any state being read.
  for (const victim of ["kernel", "controller"] as const) {
    const step = Number(said.match(new RegExp(`Resuming ${kills[victim]} after step (\\d+)`))?.[1]);
    record.atLeast(`step resumed from after the ${victim} was killed`, step, 1);
  }
}
