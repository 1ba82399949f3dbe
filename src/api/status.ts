import { existsSync } from "node:fs";
import { basename } from "node:path";
import { sum } from "es-toolkit";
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
  /** Of a sweep, in place of its phases. */
  /** A folder of learners has them here too. */
  runs: Status[];
  /** Of a served learner, in place of its phases. It is `running` while a server holds its folder. */
  learner?: LearnerStatus;
}

async function servedStatus(name: string, lock: string, own: Pick<Status, "runs" | "learner">): Promise<Status> {
  const state = (await isLocked(lock)) ? "running" : "stopped";
  return { name, state, process: null, progress: null, failure: null, job: null, phases: [], ...own };
}

async function statusOfLearner(folder: LearnerFolder): Promise<Status> {
  const learner = await learnerStatus(folder);
  return servedStatus(learner.name, folder.serverLock, { runs: [], learner });
}

/** `waiting` is its recipe, if it has yet to start and so has written no record. */
async function runStatus(folder: RunFolder, job: SlurmJob | null, waiting: StoredRecipe | undefined): Promise<Status> {
  const { recipe, plan } =
    waiting && !existsSync(folder.record) ? { recipe: waiting, plan: null } : await requireRunRecord(folder);
  const secondsPerToken = new Map<string, number>();
  const phases: PhaseStatus[] = [];
  for (const phase of plan?.phases ?? []) {
    const { name, method } = phase as PlannedPhase<MethodSettings>;
    const evaluated = existsSync(folder.results(name).predictions);
    if (!isTrained(phase)) {
      const state = evaluated ? "done" : "evaluating";
      phases.push({ name, method, state, step: 0, steps: 0, loss: null, secondsLeft: 0, pruned: false });
      continue;
    }
    const record = await finishedRecord(folder.training(name), phase.training);
    const [trials, byTrial] = [trialsOf(phase.training), await stepsOfTrials(folder.training(name), phase.training)];
    const taken = byTrial.flat();
    // Of all its candidates. One that has been followed by another has taken all that it will.
    const latest = byTrial.findLastIndex(({ length }) => length > 0);
    const planned = trials.map(({ identity }, place) =>
      place < latest ? at(byTrial, place).length : identity.schedule.steps,
    );
    const steps = record ? Math.max(record.steps, taken.length) : sum(planned);
    const step = record ? steps : Math.min(steps, taken.length);
    if (taken.length > 0) {
      // By planned tokens, since a method that samples reads many more.
      secondsPerToken.set(
        method,
        sum(taken.map(({ seconds }) => seconds)) / ((phase.training.tokens * taken.length) / steps),
      );
    }
    const speed = secondsPerToken.get(method);
    const begun =
      step === steps
        ? "converting"
        : existsSync(folder.training(name).trial(0, trials.length).steps)
          ? "training"
          : "waiting";
    phases.push({
      name,
      method,
      state: record ? (evaluated ? "done" : "evaluating") : begun,
      step,
      steps,
      loss: taken.at(-1)?.loss ?? null,
      secondsLeft: step === steps ? 0 : speed ? speed * phase.training.tokens * (1 - step / steps) : null,
      pruned: record?.pruned ?? false,
      ...(record?.decision?.refusal && { refused: true }),
    });
  }
  const [running, activity] = [await isLocked(folder.lock), await readActivity(folder)];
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
  const [folder, sweep] = [new RunFolder(path), await sweepAt(path)];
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
  const state = states.find((own) => runs.some((run) => run.state === own)) ?? "done";
  return { name: sweep.record.name, state, process: null, progress: null, failure: null, job, phases: [], runs };
}
