// Slurm's own commands.
import { execa } from "execa";
import { GainchainError } from "../support/errors.js";

export interface SlurmJob {
  id: string;
  /** As Slurm names it, such as PENDING or RUNNING. Null once it has forgotten the job, or where it can't be asked. */
  state: string | null;
  /** Why it waits, or the nodes that it has. */
  detail: string | null;
}

export async function submitScript(path: string): Promise<string> {
  const { failed, code, stdout, stderr } = await execa("sbatch", ["--parsable", path], { reject: false });
  if (code === "ENOENT")
    throw new GainchainError("sbatch isn't on the PATH. Submit from a login node, or see the script with --dry-run.");
  const id = stdout.match(/^(?:Submitted batch job )?(\d+)/m)?.[1];
  if (failed || !id) throw new GainchainError(`Slurm refused ${path}:\n${stderr || stdout}`);
  return id;
}

export async function findJob(id: string): Promise<SlurmJob> {
  const query = ["--noheader", "--states=all", `--jobs=${id}`, "--format=%T %R"];
  const { stdout = "" } = await execa("squeue", query, { reject: false, timeout: 20_000 });
  // An array has a line for each task.
  const tasks = [...stdout.matchAll(/^([A-Z_]+) ?(.*)/gm)].map(([, state = null, detail]) => ({
    id,
    state,
    detail: detail || null,
  }));
  return tasks.find(isActive) ?? tasks[0] ?? { id, state: null, detail: null };
}

export function isActive({ state }: SlurmJob): boolean {
  return /^(PENDING|RUNNING|CONFIGURING|COMPLETING|SUSPENDED|REQUEUE)/.test(state ?? "");
}
