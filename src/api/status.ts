import { existsSync } from "node:fs";
import { basename } from "node:path";
import { memoize, sum, sumBy } from "es-toolkit";
import { timeLeftOf } from "../chain/estimate/time-left.js";
import { isTrained, type PlannedPhase, trialsOf } from "../core/plan.js";
import type { MethodSettings } from "../learn/registry.js";
import { learnerStatus } from "../report/online/learner.js";
import { RunFiles } from "../report/progress/run-files.js";
import { isUnderWay, type PhaseStatus, type Status } from "../report/progress/status.js";
import { isActive, type SlurmJob } from "../slurm/jobs.js";
import { LearnerFolder, learnersIn, serverLockOf } from "../store/learners/folder.js";
import { readActivity } from "../store/run/activity.js";
import { requireRunRecord, type StoredRecipe } from "../store/run/records.js";
import { RunFolder } from "../store/run/run-folder.js";
import { jobOf } from "../store/run/slurm-files.js";
import { sweepAt } from "../store/run/sweep.js";
import { readWatchMark } from "../store/run/watch-mark.js";
import { isLocked } from "../support/files/lock.js";
import { readJson } from "../support/files/text-files.js";
import type { JobOptions } from "../support/job.js";
import { at } from "../support/lists.js";
import { hasWaited } from "../support/polling.js";

/** A busy cluster's scheduler mustn't be asked at every poll. */
const SLURM_INTERVAL_MS = 30_000;
const FOLLOW_INTERVAL_SECONDS = 1;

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
  run: RunFiles,
  phase: PlannedPhase,
  secondsPerToken: Map<string, number>,
): Promise<PhaseStatus> {
  const { folder } = run;
  const { name, method } = phase as PlannedPhase<MethodSettings>;
  const stateOnceTrained = existsSync(folder.results(name).predictions) ? "done" : "evaluating";
  if (!isTrained(phase))
    return { name, method, state: stateOnceTrained, step: 0, steps: 0, loss: null, secondsLeft: 0, pruned: false };

  const { training } = phase;
  const files = folder.training(name);
  const record = await run.finished(files, training);
  const trials = trialsOf(training);
  const byTrial = await run.steps(files, training);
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
async function runStatus(files: RunFiles, job: SlurmJob | null, queued: StoredRecipe | undefined): Promise<Status> {
  const { folder } = files;
  const record = await files.record();
  const { recipe, plan } = record ?? (queued ? { recipe: queued, plan: null } : await requireRunRecord(folder));
  // Asked before the phases, so that a run which finishes meanwhile isn't taken to have stopped.
  const running = await isLocked(folder.lock);
  const activity = await readActivity(folder);
  const secondsPerToken = new Map<string, number>();
  const phases: PhaseStatus[] = [];
  for (const phase of plan?.phases ?? []) phases.push(await phaseStatus(files, phase, secondsPerToken));
  const done = plan !== null && phases.every(({ state }) => state === "done") && existsSync(folder.report.files.json);
  function stateOf(): Status["state"] {
    if (running) return "running";
    if (job && isActive(job) && !done) return "queued";
    if (activity?.failure) return "failed";
    return done ? "done" : "stopped";
  }
  const soFar = { files, phases, secondsPerToken, activity: running ? activity : undefined };
  const state = stateOf();
  return {
    name: recipe.name,
    state,
    ...(state === "stopped" && activity && { killed: true }),
    ...(!done && { timeLeft: await timeLeftOf(record, soFar) }),
    ...(running && activity?.devices && { devices: activity.devices }),
    process: running && activity ? { host: activity.host, pid: activity.pid } : null,
    progress: (running && activity?.progress) || null,
    failure: activity?.failure ?? null,
    job,
    phases,
    runs: [],
  };
}

function sweepTimeLeft(runs: Status[]): Pick<Status, "timeLeft"> {
  const times = runs.flatMap(({ timeLeft }) => timeLeft ?? []);
  const untimed = runs.findLast(({ timeLeft }) => timeLeft?.unknownUntil);
  const unknownUntil = untimed ? `${untimed.name} has taken a step of each method` : null;
  return times.length > 0 ? { timeLeft: { seconds: sumBy(times, ({ seconds }) => seconds), unknownUntil } } : {};
}

/** Can be asked again and again, and then reads only what has changed. */
export class StatusReader {
  readonly folder: RunFolder;
  readonly filesAt = memoize((root: string) => new RunFiles(new RunFolder(root)));
  private slurm: { job: SlurmJob | null; askedAt: number } | undefined;

  constructor(
    path: string,
    private readonly options: JobOptions = {},
  ) {
    this.folder = new RunFolder(path);
  }

  async read(): Promise<Status> {
    const status = await this.readFolder();
    const watcher = await readWatchMark(this.folder.root);
    if (!watcher) return status;
    if (status.state === "running") return { ...status, watched: true };
    return { ...status, watched: true, state: watcher.failure ? "failed" : "waiting", failure: watcher.failure };
  }

  private async readFolder(): Promise<Status> {
    const { folder } = this;
    const path = folder.root;
    const sweep = await sweepAt(path);
    if (new LearnerFolder(path).exists) return statusOfLearner(new LearnerFolder(path));
    if (!sweep && !existsSync(folder.record) && existsSync(serverLockOf(path))) {
      const runs: Status[] = [];
      for (const learner of await learnersIn(path)) runs.push(await statusOfLearner(learner));
      return servedStatus(basename(path), serverLockOf(path), { runs });
    }
    const job = await this.slurmJob();
    if (!sweep)
      return runStatus(
        this.filesAt(path),
        job,
        job ? ((await readJson(folder.slurm.recipe)) as StoredRecipe) : undefined,
      );
    const runs: Status[] = [];
    for (const member of sweep.record.runs) {
      const files = this.filesAt(sweep.folder.run(member).root);
      runs.push({ ...(await runStatus(files, job, member.recipe)), name: member.folder, job: null });
    }
    const states = ["running", "queued", "failed", "stopped"] as const;
    const state = states.find((state) => runs.some((run) => run.state === state)) ?? "done";
    const { name } = sweep.record;
    return { name, state, process: null, progress: null, failure: null, ...sweepTimeLeft(runs), job, phases: [], runs };
  }

  private async slurmJob(): Promise<SlurmJob | null> {
    if (!this.slurm?.job || Date.now() - this.slurm.askedAt >= SLURM_INTERVAL_MS)
      this.slurm = { job: await jobOf(this.folder, this.options), askedAt: Date.now() };
    return this.slurm.job;
  }
}

/** Where a run, a sweep or served learners stand. Changes nothing, and works while it runs. */
export function status(path: string, options: JobOptions = {}): Promise<Status> {
  return new StatusReader(path, options).read();
}

/** Yields the status every second or so. It ends once nothing more will happen, or when the signal stops it. */
export async function* followStatus(path: string, options: JobOptions = {}): AsyncGenerator<Status, void> {
  const reader = new StatusReader(path, options);
  let wasIdle = false;
  do {
    const current = await reader.read();
    // A sweep holds no lock between two of its runs, so one look can't tell that it has stopped.
    const isSure = isUnderWay(current) || current.state === "done" || wasIdle;
    wasIdle = !isUnderWay(current);
    if (isSure) yield current;
    if (isSure && wasIdle) return;
  } while (await hasWaited(FOLLOW_INTERVAL_SECONDS, options.signal));
}
