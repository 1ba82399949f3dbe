// Builds the kernel's Python environment, with uv where there is one and else with venv and pip.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { GainchainError, StoppedError } from "../../support/errors.js";
import { remove, writeDurably } from "../../support/files/durable.js";
import type { Job } from "../../support/job.js";
import { TIMEOUT_ADVICE } from "../../support/limits.js";
import { packageFolder } from "../../support/places.js";
import { runProgram } from "../../support/process/program.js";
import { CPU_ADVICE } from "../hardware/cpu-fallback.js";
import { CPU, indexOf, PYPI } from "./builds.js";

export const kernelFolder: string = join(packageFolder, "kernel");
export const requirementsFile: string = join(kernelFolder, "requirements.txt");

/** Packages that only a 4-bit base or a JSON schema needs. Each is installed on first use. */
export const EXTRAS = {
  bitsandbytes: { requirement: "bitsandbytes>=0.50,<1", size: "120 MB" },
  llguidance: { requirement: "llguidance>=1.9,<2", size: "10 MB" },
};

export type Extra = keyof typeof EXTRAS;

const PYTHON_NAMES = ["python3", "python3.13", "python3.12", "python3.11", "python3.10"];
const USER_PYTHON = `set GAINCHAIN_PYTHON to an interpreter with the packages in ${requirementsFile}`;

/** A mirror's address may hold a password. */
function withoutPasswords(text: string): string {
  return text.replace(/\/\/[^/\s]*@/g, "//");
}

/** Runs an installer's commands. What they print goes to one log, and the terminal gets a line of progress. */
export class Installation {
  private readonly logFile: string;
  private readonly packages = new Set<string>();
  private log = "";

  constructor(
    private readonly job: Job,
    environment: string,
    private readonly task: string,
    /** What the user can do if it fails. */
    private readonly otherWay: string,
  ) {
    this.logFile = `${environment}.log`;
  }

  async run(
    [command = "", ...args]: string[],
    advice = `Fix that and try again, or ${this.otherWay}.`,
  ): Promise<string> {
    const onLine = (line: string): void => this.follow(line);
    const { failed, hang, stdout, output } = await runProgram(command, args, {
      signal: this.job.signal,
      wait: "kernel",
      onLine,
    });
    const step = withoutPasswords([command, ...args].join(" "));
    this.log += `$ ${step}\n${withoutPasswords(output)}\n`;
    await writeDurably(this.logFile, this.log);
    if (!failed) return stdout.trim();
    const lastWords = [...withoutPasswords(output).split("\n").slice(-6), hang && `${hang} ${TIMEOUT_ADVICE}`].filter(
      Boolean,
    );
    throw new GainchainError(
      [`${this.task} failed at: ${step}`, ...lastWords, `All its output is in ${this.logFile}.`, advice].join("\n"),
    );
  }

  private follow(line: string): void {
    const [, name] = line.match(/^\s*(?:Collecting|Downloading(?= \S+ \([\d.]+\wiB)) ([\w.-]+)/) ?? [];
    if (name) this.packages.add(name);
    else if (!/^\s*(Installing collected|Prepared)/.test(line)) return;
    const detail = name ? `getting ${name}` : "unpacking them";
    const unknown = { total: null, perSecond: null, secondsLeft: null };
    this.job.emit({
      type: "progress",
      task: this.task,
      unit: "packages",
      done: this.packages.size,
      detail,
      ...unknown,
    });
  }
}

async function succeeds({ signal }: Job, command: string, args: string[]): Promise<boolean> {
  const { failed, hang } = await runProgram(command, args, { signal });
  if (hang) throw new GainchainError(`${hang} ${TIMEOUT_ADVICE}`);
  return !failed;
}

/** The command that makes an environment. Throws if there is nothing to make one with. */
export async function findInstaller(job: Job): Promise<string> {
  if (await succeeds(job, "uv", ["--version"])) return "uv";
  for (const name of PYTHON_NAMES) {
    if (await succeeds(job, name, ["-c", "import sys; sys.exit(sys.version_info < (3, 10))"])) return name;
  }
  throw new GainchainError("No Python 3.10 or newer is on the PATH. Install one, or name one in GAINCHAIN_PYTHON.");
}

/** Thrown where torch itself couldn't be had from PyTorch's own index. */
export class NoBuildError extends GainchainError {}

/** Installs torch alone, so that all it depends on comes from the user's usual index. */
async function installBuild(installation: Installation, pip: string[], python: string, build: string): Promise<void> {
  const torch = readFileSync(requirementsFile, "utf8").match(/^torch\b.*/m)?.[0] ?? "torch";
  const mirror = `Where that index can't be reached, set GAINCHAIN_TORCH_INDEX to a mirror of it, or ${USER_PYTHON}.`;
  const advice =
    build === CPU
      ? `The ${build} build of torch is only on PyTorch's own index. ${mirror} GAINCHAIN_TORCH_BUILD=pypi works on a CPU too.`
      : `The ${build} build of torch is only on PyTorch's own index, and PyPI's needs driver 580 and compute capability 7.5. ${mirror} ${CPU_ADVICE}`;
  await installation.run([...pip, "--no-deps", "--index-url", indexOf(build), torch], advice).catch((error) => {
    throw error instanceof GainchainError && !(error instanceof StoppedError) ? new NoBuildError(error.message) : error;
  });
  const version = await installation.run([python, "-c", "import importlib.metadata as m; print(m.version('torch'))"]);
  if (version.endsWith(`+${build}`)) return;
  throw new NoBuildError(
    `The installer took torch ${version}, which isn't the ${build} build, from an extra index in its own settings. ` +
      `Leave that index out for this once, or ${USER_PYTHON}.`,
  );
}

function pipOf(python: string, withUv: boolean): string[] {
  // The kernel compiles the small part that it imports, which is quicker than pip compiling it all.
  return withUv ? ["uv", "pip", "install", "--python", python] : [python, "-m", "pip", "install", "--no-compile"];
}

/** Installs without dependencies, which are there already, so that the build of torch stays. */
export async function addExtra(job: Job, environment: string, python: string, name: Extra): Promise<void> {
  const { requirement, size } = EXTRAS[name];
  job.emit({ type: "info", message: `Installing ${name} in ${environment} (once; about ${size})` });
  // uv makes environments that have no pip.
  const pip = pipOf(python, !existsSync(join(environment, "bin", "pip")));
  const installation = new Installation(
    job,
    `${environment}-${name}`,
    `Installing ${name}`,
    `${USER_PYTHON} and ${name}`,
  );
  await installation.run([...pip, "--no-deps", requirement]);
}

/** Makes an empty environment, and gives the command that installs into it. */
export async function makeEnvironment(installation: Installation, environment: string, job: Job): Promise<string[]> {
  await remove(environment);
  const installer = await findInstaller(job);
  const venv = installer === "uv" ? ["uv", "venv", "--no-project", "--python", ">=3.10"] : [installer, "-m", "venv"];
  await installation.run([...venv, environment]);
  return pipOf(join(environment, "bin", "python"), installer === "uv");
}

export async function buildEnvironment(job: Job, environment: string, python: string, build: string): Promise<void> {
  const which = build === PYPI ? "" : `, with the ${build} build of torch`;
  const size = build === CPU ? "1 GB" : "6 GB with CUDA's libraries";
  job.emit({ type: "info", message: `Setting up Python in ${environment}${which} (once; about ${size})` });
  const installation = new Installation(job, environment, "Setting up Python", USER_PYTHON);
  const pip = await makeEnvironment(installation, environment, job);
  if (build !== PYPI) await installBuild(installation, pip, python, build);
  await installation.run([...pip, "--requirement", requirementsFile]);
  await writeDurably(join(environment, "ready"), "");
}
