import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { clamp } from "es-toolkit";
import { execa } from "execa";
import { packageFolder } from "../../src/support/places.js";

export const program = join(packageFolder, "dist", "cli", "main.js");

const BLANK_CHARTS = join(packageFolder, "tests", "harness", "charts", "main.mjs");
const COMMANDS_THAT_DRAW = ["run", "resume", "fork", "evaluate"];

/** Outside vitest, as in `npm run kill-test`, charts are always drawn. */
const leavesChartsBlank = (command) =>
  process.env.VITEST && !process.env.GAINCHAIN_TEST_CHARTS && COMMANDS_THAT_DRAW.includes(command);

/** The built command, as the leader of a process group of its own. `launcher` is put before it. */
export function gainchain(args, { launcher = [], ...options } = {}) {
  const scripts = leavesChartsBlank(args[0]) ? [BLANK_CHARTS, program] : [program];
  const [command, ...rest] = [...launcher, process.execPath, ...scripts, ...args];
  const child = execa(command, rest, { reject: false, detached: true, stdin: "ignore", ...options });
  let [said, ended] = ["", false];
  child.stderr.on("data", (text) => {
    said += text;
  });
  child.then(() => {
    ended = true;
  });
  return Object.assign(child, {
    hasEnded: () => ended,
    timesSaid: (words) => said.split(words).length - 1,
    async until(condition) {
      for (let askedAt = performance.now(); !(await condition()); askedAt = performance.now()) {
        if (ended) throw new Error(`The command ended first:\n${said}`);
        // A costly condition is asked less often, so that it leaves the CPU to the command.
        await sleep(clamp(4 * (performance.now() - askedAt), 5, 100));
      }
    },
  });
}

export async function kernelOf(child) {
  const { stdout } = await execa("pgrep", ["-P", String(child.pid), "-f", "gainchain_kernel"], { reject: false });
  return Number(stdout) || undefined;
}

export async function childrenOf(child) {
  const { stdout } = await execa("pgrep", ["-P", String(child.pid)], { reject: false });
  return stdout.split("\n").filter(Boolean).map(Number);
}

/** The kernel's process and, under torchrun, its ranks after it. */
export async function kernelProcesses(child) {
  const first = await kernelOf(child);
  const { stdout } = await execa("pgrep", ["-P", String(first), "-f", "gainchain_kernel"], { reject: false });
  return [first, ...stdout.split("\n").filter(Boolean).map(Number)];
}

/** Whether the process is gone, or goes within a few seconds. */
export async function ends(pid) {
  for (let tries = 0; tries < 100; tries++) {
    const { stdout } = await execa("ps", ["-o", "stat=", "-p", String(pid)], { reject: false });
    if (stdout === "" || stdout.trim().startsWith("Z")) return true;
    await sleep(50);
  }
  return false;
}
