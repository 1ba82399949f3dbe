// Slurm's own commands.
import { GainchainError } from "../support/errors.js";
import type { JobOptions } from "../support/job.js";
import { TIMEOUT_ADVICE } from "../support/limits.js";
import { runProgram } from "../support/process/program.js";

/** No flag undoes these. They would make sbatch wait for the job's end, run it many times, or divert its log. */
const UNWANTED = ["SBATCH_WAIT", "SBATCH_ARRAY_INX", "SBATCH_ERROR"];

/** Other ways to ask for what a flag asks for. The flag doesn't override them, and sbatch may refuse the two together. */
const RIVALS = {
  "--cpus-per-task": ["SBATCH_CPUS_PER_GPU"],
  "--mem": ["SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU"],
  "--gpus-per-node": ["SBATCH_GPUS", "SBATCH_GPUS_PER_TASK"],
};

function variablesToDrop(flags: string[]): NodeJS.ProcessEnv {
  const names = flags.map((flag) => flag.split("=")[0]);
  const rivals = Object.entries(RIVALS).flatMap(([flag, variables]) => (names.includes(flag) ? variables : []));
  return Object.fromEntries([...UNWANTED, ...rivals].map((name) => [name, undefined]));
}

export interface SlurmJob {
  id: string;
  /** As Slurm names it, such as PENDING or RUNNING. Null once it has forgotten the job, or where it can't be asked. */
  state: string | null;
  /** Why it waits, or the nodes that it has. With no state, why Slurm gave no answer. */
  detail: string | null;
}

export interface SubmitRequest extends JobOptions {
  /** The script's own, again: SBATCH_PARTITION and the like override a script's lines, but not the command line. */
  flags: string[];
}

export async function submitScript(path: string, { flags, ...options }: SubmitRequest): Promise<string> {
  const answer = await runProgram("sbatch", ["--parsable", ...flags, path], {
    ...options,
    env: variablesToDrop(flags),
  });
  const { failed, spawnError, hang, stdout, output } = answer;
  if (hang) throw new GainchainError(`${hang} See with squeue whether the job was taken even so. ${TIMEOUT_ADVICE}`);
  if (spawnError === "ENOENT")
    throw new GainchainError("sbatch isn't on the PATH. Submit from a login node, or see the script with --dry-run.");
  const id = stdout.match(/^(?:Submitted batch job )?(\d+)/m)?.[1];
  if (failed || !id) throw new GainchainError(`Slurm refused ${path}:\n${output}`);
  return id;
}

export async function findJob(id: string, options: JobOptions = {}): Promise<SlurmJob> {
  const query = ["--noheader", "--states=all", `--jobs=${id}`, "--format=%T %R"];
  const { stdout, hang } = await runProgram("squeue", query, options);
  // An array has a line for each task.
  const tasks = [...stdout.matchAll(/^([A-Z_]+) ?(.*)/gm)].map(([, state = null, detail]) => ({
    id,
    state,
    detail: detail || null,
  }));
  return tasks.find(isActive) ?? tasks[0] ?? { id, state: null, detail: hang ?? null };
}

export function isActive({ state }: SlurmJob): boolean {
  return /^(PENDING|RUNNING|CONFIGURING|COMPLETING|SUSPENDED|REQUEUE)/.test(state ?? "");
}
