// Where a run stands, as data and in the words that the terminal and the page share.

import type { PlannedPhase } from "../../core/plan.js";
import type { DeviceUse } from "../../engines/hardware/gpus.js";
import type { MethodSettings } from "../../learn/registry.js";
import type { SlurmJob } from "../../slurm/jobs.js";
import type { ProgressEvent } from "../../support/job.js";
import { bytes, count, duration, percent } from "../../support/words.js";
import type { LearnerStatus } from "../online/learner.js";

/** A lower rate would be rounded to nothing. */
const MIN_RATE = 0.5;

export interface TimeLeft {
  /** With `unknownUntil`, only of the parts that can be timed. */
  seconds: number;
  /** What must happen before the rest can be timed, such as "2016-ttt has taken a step". */
  unknownUntil: string | null;
}

export interface PhaseStatus {
  name: string;
  method: PlannedPhase<MethodSettings>["method"];
  state: "waiting" | "training" | "converting" | "evaluating" | "done";
  step: number;
  steps: number;
  loss: number | null;
  /** Of its training, at its own speed so far or that of earlier phases of its method. Null if there is neither. */
  secondsLeft: number | null;
  pruned: boolean;
  /** Set where the gate refused it. */
  refused?: true;
}

export interface Status {
  name: string;
  /** It is `waiting` between the runs of `run --watch`. */
  state: "running" | "queued" | "waiting" | "stopped" | "failed" | "done";
  /** Set while `run --watch` is up, which also tries again after a failure. */
  watched?: true;
  /** While it runs: who holds it, and the task in hand. */
  process: { host: string; pid: number } | null;
  progress: ProgressEvent | null;
  failure: string | null;
  /** Set where it is `stopped` because its process died without saying why. */
  killed?: true;
  /** For all of its training and evaluation. Absent once it is done. */
  timeLeft?: TimeLeft;
  /** While it runs: the GPUs that it computes on, and its machine's CPU. */
  devices?: DeviceUse[];
  /** The Slurm job last submitted for it. */
  job: SlurmJob | null;
  /** Empty until the data is prepared. */
  phases: PhaseStatus[];
  /** In place of phases: the runs of a sweep, or the learners of a folder. */
  runs: Status[];
  /** Of a served learner, in place of its phases. It is `running` while a server holds its folder. */
  learner?: LearnerStatus;
}

export function progressLine({ task, unit, done, total, perSecond, secondsLeft, detail }: ProgressEvent): string {
  const amount = (value: number): string => (unit === "bytes" ? bytes(value) : `${count(value)} ${unit}`);
  const parts = [
    total ? `${Math.min(100, Math.floor((100 * done) / total))}% of ${amount(total)}` : amount(done),
    detail,
    perSecond !== null && perSecond >= MIN_RATE && unit !== "steps" && `${amount(perSecond)}/s`,
    secondsLeft && `${duration(secondsLeft)} left`,
  ];
  return `${task}: ${parts.filter(Boolean).join(", ")}`;
}

export function timeLeftText({ seconds, unknownUntil }: TimeLeft): string {
  const time = duration(Math.max(1, seconds));
  if (!unknownUntil) return `about ${time}`;
  return `unknown until ${unknownUntil}${seconds >= 1 ? `; the parts that can be timed need about ${time}` : ""}`;
}

export function deviceText({ name, busy, usedBytes, totalBytes }: DeviceUse): string {
  const memory =
    usedBytes !== null && totalBytes !== null ? `, ${bytes(usedBytes)} of ${bytes(totalBytes)} in use` : "";
  return `${name}: ${busy === null ? "use unknown" : `${percent(busy)} busy`}${memory}`;
}

/** The first row is the header. */
export function phaseRows(phases: PhaseStatus[]): string[][] {
  const rows = phases.map((phase) => [
    phase.name,
    [phase.state, phase.pruned && "pruned", phase.refused && "refused"].filter(Boolean).join(", "),
    `${phase.step}/${phase.steps}`,
    phase.loss?.toFixed(3) ?? "",
    phase.secondsLeft === null ? "unknown" : phase.secondsLeft > 0 ? duration(phase.secondsLeft) : "",
  ]);
  return [["phase", "state", "step", "loss", "training left"], ...rows];
}

/** The `most` phases around the first that isn't done. */
export function phasesInView(phases: PhaseStatus[], most: number): PhaseStatus[] {
  const current = phases.findIndex(({ state }) => state !== "done");
  const end = current < 0 ? phases.length : Math.min(phases.length, Math.max(most, current + Math.ceil(most / 2)));
  return phases.slice(Math.max(0, end - most), end);
}

/** Whether it may yet change with nobody's help. */
export function isUnderWay({ state, watched }: Status): boolean {
  return watched ?? (state === "running" || state === "queued");
}
