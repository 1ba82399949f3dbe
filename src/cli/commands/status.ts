import type { Command } from "commander";
import { compact } from "es-toolkit";
import { followStatus, status } from "../../api/status.js";
import { costRows, type LearnerStatus, learnerHeadline } from "../../report/online/learner.js";
import {
  deviceText,
  isUnderWay,
  phaseRows,
  phasesInView,
  progressLine,
  type Status,
  timeLeftText,
} from "../../report/progress/status.js";
import { cell, count, table } from "../../support/words.js";
import { PLAIN_LINE_MS } from "../display.js";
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

function headingOf({ name, state, killed, process, progress, failure, job, timeLeft, devices = [] }: Status): string[] {
  const jobState = job?.state?.toLowerCase() ?? (job?.detail ? "unknown, since" : "not in the queue");
  return compact([
    `${name}: ${state === "waiting" ? "waiting for data" : state}${process ? ` as process ${process.pid} on ${process.host}` : ""}`,
    killed && "Its process crashed or was killed.",
    job && `Slurm job ${job.id}: ${jobState} ${job.detail ?? ""}`.trim(),
    progress && progressLine(progress),
    failure,
    timeLeft && `Time left: ${timeLeftText(timeLeft)}`,
    ...devices.map(deviceText),
  ]);
}

function statusText(status: Status): string {
  const { state, phases, runs, learner } = status;
  if (learner) return learnerText(learner, state === "running");
  const phaseTable = phases.length > 0 ? table(phaseRows(phases)) : "The data isn't prepared yet.";
  return [...headingOf(status), "", runs.map(statusText).join("\n\n") || phaseTable].join("\n");
}

/** Of a sweep or a folder of learners, only those that are running are shown. */
function withoutIdleRuns(status: Status): Status {
  return status.runs.some(isUnderWay) ? { ...status, runs: status.runs.filter(isUnderWay) } : status;
}

/** Fitted to the terminal, since a line that wraps or scrolls off can't be drawn over. */
function screenOf(status: Status, { rows, columns }: NodeJS.WriteStream): string[] {
  const height = (rows || 24) - 1;
  const room = Math.max(1, height - headingOf(status).length - 2);
  const text = statusText({ ...withoutIdleRuns(status), phases: phasesInView(status.phases, room) });
  return text
    .split("\n")
    .slice(0, height)
    .map((line) => cell(line, (columns || 80) - 1));
}

function logLineOf(status: Status): string {
  const parts = status.learner ? statusText(status).split("\n", 2) : headingOf(status);
  return cell([...parts, ...status.runs.filter(isUnderWay).map(logLineOf)].join(" | "), Infinity);
}

/** What a log must not miss. */
function stageOf({ state, phases, runs }: Status): string {
  return [state, ...phases.map((phase) => phase.state), ...runs.map(stageOf)].join();
}

/** On a terminal the status is drawn over itself. Elsewhere it is a line at each new stage, and while it runs one now and then. */
async function follow(folder: string, { json }: JsonFlag, shell: Shell): Promise<void> {
  const redraws = process.stdout.isTTY && !json;
  let shown = { lines: 0, stage: "", at: 0 };
  for await (const status of followStatus(folder, { signal: shell.signal })) {
    const stage = stageOf(status);
    const isDue = status.state === "running" && Date.now() - shown.at >= PLAIN_LINE_MS;
    if (!redraws && stage === shown.stage && !isDue) continue;
    const ending = isUnderWay(status) ? undefined : statusText(status).split("\n");
    const lines = json
      ? [JSON.stringify(status)]
      : (ending ?? (redraws ? screenOf(status, process.stdout) : [logLineOf(status)]));
    const erase = redraws && shown.lines > 0 ? `\x1b[${shown.lines}F\x1b[J` : "";
    if (!(await shell.output.write(`${erase}${lines.join("\n")}\n`))) return;
    shown = { lines: lines.length, stage, at: Date.now() };
  }
}

export function defineStatus(command: Command, shell: Shell): void {
  command
    .description("show where a run or a served learner stands")
    .argument("<dir>")
    .option("--follow", "keep showing it until it ends")
    .addOption(jsonOption())
    .action(async (folder: string, flags: JsonFlag & { follow?: boolean }) =>
      flags.follow
        ? follow(folder, flags, shell)
        : shell.printResult(await status(folder, { signal: shell.signal }), flags, statusText),
    );
}
