import { existsSync } from "node:fs";
import { basename } from "node:path";
import { sum, sumBy } from "es-toolkit";
import { isTrained, type PlannedPhase, trialsOf } from "../core/plan.js";
import type { MethodSettings } from "../learn/registry.js";
import { type LearnerStatus, learnerStatus } from "../report/online/learner.js";
import { isActive, type SlurmJob } from "../slurm/jobs.js";
import { LearnerFolder, learnersIn, serverLockOf } from "../store/learners/folder.js";
import { readActivity } from "../store/run/activity.js";
import { finishedRecord, requireRunRecord, type StoredRecipe } from "../store/run/records.js";
import { RunFolder } from "../store/run/run-folder.js";
import { jobOf } from "../store/run/slurm-files.js";
import { stepsOfTrials } from "../store/run/step-log.js";
import { sweepAt } from "../store/run/sweep.js";
import { isLocked } from "../support/files/lock.js";
import { readJson } from "../support/files/text-files.js";
import type { JobOptions, ProgressEvent } from "../support/job.js";
import { at } from "../support/lists.js";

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
  state: "running" | "queued" | "stopped" | "failed" | "done";
  /** While it runs: who holds it, and the task in hand. */
  process: { host: string; pid: number } | null;
  progress: ProgressEvent | null;
  failure: string | null;
  /** The Slurm job last submitted for it. */
  job: SlurmJob | null;
  /** Empty until the data is prepared. */
  phases: PhaseStatus[];
  /** In place of phases: the runs of a sweep, or the learners of a folder. */
  runs: Status[];
  /** Of a served learner, in place of its phases. It is `running` while a server holds its folder. */
  learner?: LearnerStatus;
}

async function servedStatus(name: string, lock: string, contents: Pick<Status, "runs" | "learner">): Promise<Status> {
  const state = (await isLocked(lock)) ? "running" : "stopped";
  return { name, state, process: null, progress: null, failure: null, job: null, phases: [], ...contents };
}

async function statusOfLearner(folder: LearnerFolder): Promise<Status> {
  const learner = await learnerStatus(folder);
  return servedStatus(learner.name, folder.serverLock, { runs: [], learner });
}

/** `secondsPerToken` holds each method's latest speed, which this updates. */
async function phaseStatus(
  folder: RunFolder,
  phase: PlannedPhase,
  secondsPerToken: Map<string, number>,
): Promise<PhaseStatus> {
  const { name, method } = phase as PlannedPhase<MethodSettings>;
  const stateOnceTrained = existsSync(folder.results(name).predictions) ? "done" : "evaluating";
  if (!isTrained(phase))
    return { name, method, state: stateOnceTrained, step: 0, steps: 0, loss: null, secondsLeft: 0, pruned: false };

  const { training } = phase;
  const files = folder.training(name);
  const record = await finishedRecord(files, training);
  const trials = trialsOf(training);
  const byTrial = await stepsOfTrials(files, training);
  const taken = byTrial.flat();
  // The steps of all candidates count. A candidate that has been followed by another will take no more.
  const latest = byTrial.findLastIndex(({ length }) => length > 0);
  const planned = trials.map(({ identity }, index) =>
    index < latest ? at(byTrial, index).length : identity.schedule.steps,
  );
  const steps = record ? Math.max(record.steps, taken.length) : sum(planned);
  const step = record ? steps : Math.min(steps, taken.length);
  // Speed is by planned tokens, since a method that samples reads many more.
  const tokensTaken = (training.tokens * taken.length) / steps;
  if (taken.length > 0) secondsPerToken.set(method, sumBy(taken, ({ seconds }) => seconds) / tokensTaken);
  const speed = secondsPerToken.get(method);
  const stateUntilLastStep = existsSync(files.trial(0, trials.length).steps) ? "training" : "waiting";
  return {
    name,
    method,
    state: record ? stateOnceTrained : step === steps ? "converting" : stateUntilLastStep,
    step,
    steps,
    loss: taken.at(-1)?.loss ?? null,
    secondsLeft: step === steps ? 0 : speed ? speed * training.tokens * (1 - step / steps) : null,
    pruned: record?.pruned ?? false,
    ...(record?.decision?.refusal && { refused: true }),
  };
}

/** `queued` is the run's recipe, for a run that has yet to start and so has written no record. */
async function runStatus(folder: RunFolder, job: SlurmJob | null, queued: StoredRecipe | undefined): Promise<Status> {
  const { recipe, plan } =
    queued && !existsSync(folder.record) ? { recipe: queued, plan: null } : await requireRunRecord(folder);
  const secondsPerToken = new Map<string, number>();
  const phases: PhaseStatus[] = [];
  for (const phase of plan?.phases ?? []) phases.push(await phaseStatus(folder, phase, secondsPerToken));
  const running = await isLocked(folder.lock);
  const activity = await readActivity(folder);
  const done = plan !== null && phases.every(({ state }) => state === "done") && existsSync(folder.report.files.json);
  function stateOf(): Status["state"] {
    if (running) return "running";
    if (job && isActive(job) && !done) return "queued";
    if (activity?.failure) return "failed";
    return done ? "done" : "stopped";
  }
  return {
    name: recipe.name,
    state: stateOf(),
    process: running && activity ? { host: activity.host, pid: activity.pid } : null,
    progress: (running && activity?.progress) || null,
    failure: activity?.failure ?? null,
    job,
    phases,
    runs: [],
  };
}

/** Where a run, a sweep or served learners stand. Changes nothing, and works while it runs. */
export async function status(path: string, options: JobOptions = {}): Promise<Status> {
  const folder = new RunFolder(path);
  const sweep = await sweepAt(path);
  if (new LearnerFolder(path).exists) return statusOfLearner(new LearnerFolder(path));
  if (!sweep && !existsSync(folder.record) && existsSync(serverLockOf(path))) {
    const runs: Status[] = [];
    for (const learner of await learnersIn(path)) runs.push(await statusOfLearner(learner));
    return servedStatus(basename(folder.root), serverLockOf(path), { runs });
  }
  const job = await jobOf(folder, options);
  if (!sweep) return runStatus(folder, job, job ? ((await readJson(folder.slurm.recipe)) as StoredRecipe) : undefined);
  const runs: Status[] = [];
  for (const member of sweep.record.runs) {
    runs.push({ ...(await runStatus(sweep.folder.run(member), job, member.recipe)), name: member.folder, job: null });
  }
  const states = ["running", "queued", "failed", "stopped"] as const;
  const state = states.find((state) => runs.some((run) => run.state === state)) ?? "done";
  return { name: sweep.record.name, state, process: null, progress: null, failure: null, job, phases: [], runs };
}
