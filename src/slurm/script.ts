import { shellWord } from "../support/words.js";
import type { SlurmSettings } from "./settings.js";

/** Slurm's own default is one CPU, and one CPU's memory, for all of a node's ranks and the controller. */
const PER_GPU = { cpus: 4, gigabytes: 32 };

interface JobRequest extends SlurmSettings {
  name: string;
  nodes: number;
  gpus: number;
  /** The kernel's processes on each node. */
  processes?: number;
  log: string;
  /** Several commands make a job array, with a task for each. */
  commands: string[][];
}

/** sbatch parses #SBATCH lines itself, with double quotes and backslashes but no expansion. */
function directiveValue(value: string): string {
  return /^[\w@%+=:,./-]*$/.test(value) ? value : `"${value.replace(/["\\]/g, "\\$&")}"`;
}

/** A resource is left out where the user requests it in another way, since sbatch refuses some combinations. */
function defaultResources({ gpus, processes = 1, flags }: JobRequest): { cpus?: number; memory?: string } {
  const requested = [...flags, ...Object.keys(process.env).filter((name) => name.startsWith("SBATCH_"))];
  const has = (pattern: RegExp): boolean => requested.some((name) => pattern.test(name));
  if (has(/^(--exclusive$|SBATCH_EXCLUSIVE)/)) return {};
  const cpus = Math.max(processes, gpus * PER_GPU.cpus);
  return {
    ...(cpus > 1 && !has(/^(-c|--cpus-per-|SBATCH_CPUS_PER_)/) && { cpus }),
    ...(gpus > 0 && !has(/^(--mem([= ]|-per-)|SBATCH_MEM_PER_)/) && { memory: `${gpus * PER_GPU.gigabytes}G` }),
  };
}

/** Each flag as its name with its separator ("--time="), and its value. */
function flagsOf(request: JobRequest): [string, string][] {
  const { name, nodes, gpus, log, commands, notice, flags, ...rest } = request;
  const isArray = commands.length > 1;
  const defaults = defaultResources(request);
  const options = Object.entries({
    "job-name": name,
    partition: rest.partition,
    account: rest.account,
    time: rest.time,
    array: isArray ? `0-${commands.length - 1}` : undefined,
    nodes,
    "ntasks-per-node": 1,
    "gpus-per-node": gpus || undefined,
    "cpus-per-task": rest.cpus ?? defaults.cpus,
    mem: rest.memory ?? defaults.memory,
    output: log.replaceAll("%", "%%").replace(/\.log$/, isArray ? "-%a.log" : ".log"),
    "open-mode": "append",
    signal: `B:USR1@${notice}`,
  }).flatMap(([flag, value]) => (value === undefined ? [] : `--${flag}=${value}`));
  return [...options, "--requeue", ...flags].map((flag) => {
    const start = flag.match(/^[\w-]+[= ]?/)?.[0] ?? "";
    return [start, flag.slice(start.length)];
  });
}

/** The script's flags as sbatch's arguments. */
export function jobFlags(request: JobRequest): string[] {
  return flagsOf(request).flatMap(([start, value]) => (start.endsWith(" ") ? [start.trim(), value] : start + value));
}

export function jobScript(request: JobRequest): string {
  const { commands, setup } = request;
  const isArray = commands.length > 1;
  const lines = commands.map((command) => command.map(shellWord).join(" "));
  const cases = lines.map((line, task) => `    ${task}) exec ${line} ;;\n`).join("");
  // One task of an array has the array's own id, which would stand for them all.
  const self = isArray ? '"$SLURM_ARRAY_JOB_ID"_"$SLURM_ARRAY_TASK_ID"' : '"$SLURM_JOB_ID"';
  const directives = flagsOf(request).map(([start, value]) => `#SBATCH ${start}${directiveValue(value)}`);
  return `#!/bin/bash
${directives.join("\n")}

# Passed on as SIGTERM: on a SIGUSR1 that comes before gainchain is ready for it, Node opens a debugger.
stopped= child=
trap 'stopped=1; [ -z "$child" ] || kill -TERM "$child"' USR1 TERM
${setup.map((line) => `\n${line}`).join("")}

status=75
if [ -z "$stopped" ]; then
  ${isArray ? `case "$SLURM_ARRAY_TASK_ID" in\n${cases}  esac` : lines.join("")} &
  child=$!
  # A signal ends a wait early, so it is repeated until the child has gone.
  while kill -0 "$child" 2>/dev/null; do wait "$child" || true; done
  wait "$child" && status=0 || status=$?
fi
[ "$status" != 143 ] || [ -z "$stopped" ] || status=75

if [ "$status" = 75 ]; then
  # A job that was cancelled must stay so, and Slurm requeues a preempted one itself.
  case "$(squeue --noheader --jobs=${self} --format=%T 2>/dev/null)" in
    COMPLETING | CANCELLED | PREEMPTED) ;;
    *) scontrol requeue ${self} ;;
  esac
fi
exit "$status"
`;
}
