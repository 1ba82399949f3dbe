import type { Command } from "commander";
import { compact } from "es-toolkit";
import { type Status, status } from "../../api/status.js";
import { costRows, type LearnerStatus, learnerHeadline } from "../../report/online/learner.js";
import { count, duration, table } from "../../support/words.js";
import { progressLine } from "../display.js";
import { type JsonFlag, jsonOption } from "../options.js";
import type { Shell } from "../shell.js";

function learnerText(learner: LearnerStatus, isServed: boolean): string {
  const { name, method, model, replies, feedback, kinds } = learner;
  const byKind = Object.entries(kinds).flatMap(([kind, times]) => (times > 0 ? `${kind} ${count(times)}` : []));
  return [
    `${name}: ${isServed ? "being served" : "not being served"}, learning by ${method} from ${model}`,
    `Replies: ${count(replies)}. Feedbacks: ${count(feedback)}${byKind.length > 0 ? ` (${byKind.join(", ")})` : ""}.`,
    learnerHeadline(learner),
    "",
    table(costRows(learner)),
  ].join("\n");
}

function statusText({ name, state, process, progress, failure, job, phases, runs, learner }: Status): string {
  if (learner) return learnerText(learner, state === "running");
  const rows = phases.map((phase) => [
    phase.name,
    [phase.state, phase.pruned && "pruned", phase.refused && "refused"].filter(Boolean).join(", "),
    `${phase.step}/${phase.steps}`,
    phase.loss?.toFixed(3) ?? "",
    phase.secondsLeft === null ? "unknown" : phase.secondsLeft > 0 ? duration(phase.secondsLeft) : "",
  ]);
  const jobState = job?.state?.toLowerCase() ?? (job?.detail ? "unknown, since" : "not in the queue");
  const heading = [
    `${name}: ${state}${process ? ` as process ${process.pid} on ${process.host}` : ""}`,
    job && `Slurm job ${job.id}: ${jobState} ${job.detail ?? ""}`.trim(),
    progress && progressLine(progress),
    failure,
  ];
  return [
    ...compact(heading),
    "",
    runs.map(statusText).join("\n\n") ||
      (rows.length > 0
        ? table([["phase", "state", "step", "loss", "training left"], ...rows])
        : "The data isn't prepared yet."),
  ].join("\n");
}

export function defineStatus(command: Command, shell: Shell): void {
  command
    .description("show where a run or a served learner stands")
    .argument("<dir>")
    .addOption(jsonOption())
    .action(async (folder: string, flags: JsonFlag) =>
      shell.printResult(await status(folder, { signal: shell.signal }), flags, statusText),
    );
}
