import type { Command } from "commander";
import { type Status, status } from "../api/status.js";
import { duration, table } from "../support/words.js";
import { progressLine } from "./display.js";
import { jsonOption } from "./options.js";
import type { Shell } from "./shell.js";

function statusText({ name, state, process, progress, failure, job, phases, runs }: Status): string {
  const rows = phases.map((phase) => [
    phase.name,
    [phase.state, phase.pruned && "pruned", phase.refused && "refused"].filter(Boolean).join(", "),
    `${phase.step}/${phase.steps}`,
    phase.loss?.toFixed(3) ?? "",
    phase.secondsLeft === null ? "unknown" : phase.secondsLeft > 0 ? duration(phase.secondsLeft) : "",
  ]);
  return [
    `${name}: ${state}${process ? ` as process ${process.pid} on ${process.host}` : ""}`,
    ...(job
      ? [
          `Slurm job ${job.id}: ${job.state?.toLowerCase() ?? (job.detail ? "unknown, since" : "not in the queue")} ${job.detail ?? ""}`.trim(),
        ]
      : []),
    ...(progress ? [progressLine(progress)] : []),
    ...(failure ? [failure] : []),
    "",
    runs.map(statusText).join("\n\n") ||
      (rows.length > 0
        ? table([["phase", "state", "step", "loss", "training left"], ...rows])
        : "The data isn't prepared yet."),
  ].join("\n");
}

export function addStatus(program: Command, shell: Shell): void {
  program
    .command("status")
    .description("show where a run stands")
    .argument("<dir>")
    .addOption(jsonOption())
    .action(async (folder: string, { json }: { json?: boolean }) => {
      const found = await status(folder, { signal: shell.signal });
      if (json) shell.printJson(found);
      else shell.print(statusText(found));
    });
}
