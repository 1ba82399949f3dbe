// Calls to sbatch and squeue.
import { GainchainError } from "../support/errors.js";
import type { JobOptions } from "../support/job.js";
import { TIMEOUT_ADVICE } from "../support/limits.js";
import { runProgram } from "../support/process/program.js";

/**
 * No flag undoes these variables. They would make sbatch wait for the job's end, run it many times, or divert its log.
 */
const UNWANTED = ["SBATCH_WAIT", "SBATCH_ARRAY_INX", "SBATCH_ERROR"];

/**
 * Variables that ask for a flag's resource in another way. The flag doesn't override them, and sbatch may refuse both.
 */
const CONFLICTING: Record<string, string[]> = {
  "--cpus-per-task": ["SBATCH_CPUS_PER_GPU"],
  "--mem": ["SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU"],
  "--gpus-per-node": ["SBATCH_GPUS", "SBATCH_GPUS_PER_TASK"],
};

export interface SlurmJob {
  id: string;
  /** Such as PENDING or RUNNING. Null once Slurm has forgotten the job, or where squeue gives no answer. */
  state: string | null;
  /** Why the job waits, or the nodes that it has. With no state, why Slurm gave no answer. */
  detail: string | null;
}

export interface SubmitRequest extends JobOptions {
  /** The script's flags again: SBATCH_PARTITION and the like override a script's lines, but not the command line. */
  flags: string[];
}

export async function submitScript(path: string, { flags, ...options }: SubmitRequest): Promise<string> {
  const args = ["--parsable", ...flags, path];
  const conflicting = flags.flatMap((flag) => CONFLICTING[flag.split("=")[0] ?? ""] ?? []);
  const env = Object.fromEntries([...UNWANTED, ...conflicting].map((name) => [name, undefined]));
  const { failed, spawnError, hang, stdout, output } = await runProgram("sbatch", args, { ...options, env });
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
