import { shellWord } from "../support/words.js";
import type { SlurmSettings } from "./settings.js";

export interface JobRequest extends SlurmSettings {
  name: string;
  nodes: number;
  gpus: number;
  log: string;
  /** Several make a job array, with a task for each. */
  commands: string[][];
}

/** sbatch reads its own lines, with double quotes and backslashes but no expansion. */
function directiveValue(value: string): string {
  return /^[\w@%+=:,./-]*$/.test(value) ? value : `"${value.replace(/["\\]/g, "\\$&")}"`;
}

export function jobScript({ name, nodes, gpus, log, commands, notice, setup, flags, ...rest }: JobRequest): string {
  const isArray = commands.length > 1;
  const lines = commands.map((command) => command.map(shellWord).join(" "));
  const cases = lines.map((line, task) => `    ${task}) exec ${line} ;;\n`).join("");
  // One task of an array has the array's own id, which would stand for them all.
  const self = isArray ? '"$SLURM_ARRAY_JOB_ID"_"$SLURM_ARRAY_TASK_ID"' : '"$SLURM_JOB_ID"';
  const options = Object.entries({
    "job-name": name,
    partition: rest.partition,
    account: rest.account,
    time: rest.time,
    array: isArray ? `0-${commands.length - 1}` : undefined,
    nodes,
    "ntasks-per-node": 1,
    "gpus-per-node": gpus || undefined,
    "cpus-per-task": rest.cpus,
    mem: rest.memory,
    output: log.replaceAll("%", "%%").replace(/\.log$/, isArray ? "-%a.log" : ".log"),
    "open-mode": "append",
    signal: `B:USR1@${notice}`,
  }).flatMap(([flag, value]) => (value === undefined ? [] : `--${flag}=${directiveValue(String(value))}`));
  const extra = flags.map((flag) =>
    flag.replace(/^([\w-]+[= ]?)(.*)/, (_, start, value) => start + directiveValue(value)),
  );
  return `#!/bin/bash
${[...options, "--requeue", ...extra].map((option) => `#SBATCH ${option}`).join("\n")}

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
