// Finds the kernel's interpreter, and builds its environment on first use.
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { remove, writeDurably } from "../../support/durable.js";
import { GainchainError } from "../../support/errors.js";
import { digest } from "../../support/hash.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { announceWait, withLock } from "../../support/lock.js";
import { cacheFolder, packageFolder } from "../../support/places.js";

export const kernelFolder: string = join(packageFolder, "kernel");
export const requirementsFile: string = join(kernelFolder, "requirements.txt");

const PYTHON_NAMES = ["python3", "python3.13", "python3.12", "python3.11", "python3.10"];
const INSTALLER_NEWS = /^\s*(Collecting|Downloading|Installing|Resolved|Prepared|Installed|Bytecode)/;

export interface Python {
  path: string;
  /** The environment that gainchain manages, or null when GAINCHAIN_PYTHON chose the interpreter. */
  environment: string | null;
  ready: boolean;
}

export function locatePython(): Python {
  const chosen = process.env.GAINCHAIN_PYTHON;
  if (chosen) return { path: chosen.includes("/") ? resolve(chosen) : chosen, environment: null, ready: true };
  const environment = cacheFolder(`python-${digest(readFileSync(requirementsFile, "utf8")).slice(0, 12)}`);
  const path = join(environment, "bin", "python");
  return { path, environment, ready: existsSync(join(environment, "ready")) && existsSync(path) };
}

async function succeeds(command: string, args: string[]): Promise<boolean> {
  return !(await execa(command, args, { reject: false })).failed;
}

async function install(job: Job, command: string, args: string[]): Promise<void> {
  const installer = execa(command, args, { all: true, reject: false, cancelSignal: job.signal });
  for await (const line of installer.iterable({ from: "all" })) {
    if (INSTALLER_NEWS.test(line) && !line.includes(".metadata")) {
      job.emit({ type: "info", message: `  ${line.trim().slice(0, 100)}` });
    }
  }
  const result = await installer;
  throwIfStopped(job);
  if (result.failed) {
    const lastWords = result.all.split("\n").slice(-12).join("\n");
    throw new GainchainError(
      `Setting up Python failed at: ${result.command}\n${lastWords}\n` +
        `Fix that and try again, or set GAINCHAIN_PYTHON to an interpreter with the packages in ${requirementsFile}.`,
    );
  }
}

async function systemPython(): Promise<string> {
  for (const name of PYTHON_NAMES) {
    if (await succeeds(name, ["-c", "import sys; sys.exit(sys.version_info < (3, 10))"])) return name;
  }
  throw new GainchainError("No Python 3.10 or newer is on the PATH. Install one, or name one in GAINCHAIN_PYTHON.");
}

function hasUv(): Promise<boolean> {
  return succeeds("uv", ["--version"]);
}

/** Throws if there is nothing to build the environment with. */
export async function checkCanInstall(): Promise<void> {
  if (!(await hasUv())) await systemPython();
}

async function build(job: Job, environment: string, python: string): Promise<void> {
  job.emit({ type: "info", message: `Setting up Python in ${environment} (once; about 6 GB with CUDA's libraries)` });
  await remove(environment);
  if (await hasUv()) {
    await install(job, "uv", ["venv", "--no-project", "--python", ">=3.10", environment]);
    await install(job, "uv", ["pip", "install", "--python", python, "--requirement", requirementsFile]);
  } else {
    await install(job, await systemPython(), ["-m", "venv", environment]);
    // The kernel compiles the small part that it imports, which is quicker than pip compiling it all.
    await install(job, python, ["-m", "pip", "install", "--no-compile", "--requirement", requirementsFile]);
  }
  await writeDurably(join(environment, "ready"), "");
}

export async function ensurePython(job: Job): Promise<string> {
  const { path, environment, ready } = locatePython();
  if (environment && !ready) {
    await withLock(`${environment}.lock`, job, announceWait(job, "setting up Python"), async () => {
      if (!locatePython().ready) await build(job, environment, path);
    });
  }
  return path;
}
