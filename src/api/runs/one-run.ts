// Starts or continues the run of one folder.

import { existsSync } from "node:fs";
import { cpus } from "node:os";
import { Acceptances, type RunOutcome } from "../../chain/acceptances.js";
import { runChain } from "../../chain/chain.js";
import type { ChainEvent } from "../../chain/context.js";
import { type ChainPlan, type PlannedModel, trainingsOf, trialsOf } from "../../core/plan.js";
import { Session } from "../../core/session.js";
import { withUpShares } from "../../core/up-fields.js";
import { readModelConfig } from "../../engines/checkpoint/model-config.js";
import type { Engine } from "../../engines/contract.js";
import { type OpenEngine, openEngine } from "../../engines/open.js";
import { timingWork } from "../../engines/stopwatch.js";
import { folderOf } from "../../hub/models.js";
import { localWriterOf } from "../../learn/registry.js";
import { adopt, type Change } from "../../recipe/adopt.js";
import { filesReadBy } from "../../recipe/inputs.js";
import { awaitArrivals, hasIntake, openIntake, StillWritingError } from "../../recipe/intake.js";
import { checkFp8 } from "../../recipe/plan/fp8.js";
import { planCheckpoints } from "../../recipe/plan/given-checkpoints.js";
import { planChain } from "../../recipe/plan/make-plan.js";
import { type Draft, readRecipe } from "../../recipe/read.js";
import type { Plan, Recipe } from "../../recipe/schema.js";
import { LiveReport } from "../../report/live.js";
import { type Report, reportSweep } from "../../report/report.js";
import { Tracking } from "../../report/trackers/tracking.js";
import { damageToData } from "../../store/prepared.js";
import { readActivity } from "../../store/run/activity.js";
import { keepCodeHistory, readCodeHistory } from "../../store/run/code-history.js";
import {
  controllerVersions,
  type GivenCheckpoints,
  newRunRecord,
  type RunRecord,
  readRunRecord,
  requireRunRecord,
  writeRunRecord,
} from "../../store/run/records.js";
import type { RunFolder } from "../../store/run/run-folder.js";
import { abandon, withRunLock } from "../../store/run/run-lock.js";
import { sweepAbove } from "../../store/run/sweep.js";
import { type Writing, writeOnce } from "../../store/run/written.js";
import { InputError } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { withScratchFolder } from "../../support/files/scratch.js";
import type { Job, JobEvent, JobOptions } from "../../support/job.js";
import { JsonlTask } from "../../tasks/jsonl-task.js";
import { InterimReport } from "../live/interim-report.js";
import { type HeadStart, headStart } from "./head-start.js";

/** How often the files are read, if they keep changing meanwhile. */
const MOST_READINGS = 3;

export interface ResumeOptions extends JobOptions {
  /** Changes to the recipe, each as `key.path=value`. */
  set?: string[];
  /** Allows a changed recipe to replace finished phases. */
  replace?: boolean;
  /** A shell command that is run for each newly accepted phase. It is never stored, and no recipe can give one. */
  onAccept?: string;
  /** Starts the engine, in place of the one that the recipe names. */
  openEngine?: OpenEngine;
}

export interface StartOptions extends ResumeOptions {
  watched?: boolean;
}

export type RunResult = Report & RunOutcome;

/** One command's work on a run. */
interface Attempt extends StartOptions {
  startedAt: number;
  /** Whether the command before it on this folder failed. */
  afterFailure: boolean;
  early?: HeadStart | undefined;
}

/** Call it before taking the lock, which clears the last failure. */
async function beginAttempt(folder: RunFolder, options: StartOptions): Promise<Attempt> {
  return { ...options, startedAt: performance.now(), afterFailure: Boolean((await readActivity(folder))?.failure) };
}

function startEngine(folder: RunFolder, { engine }: Recipe, options: ResumeOptions, job: Job): Promise<Engine> {
  return (options.openEngine ?? openEngine)(engine, job, folder.kernelLog);
}

async function executePlan(
  folder: RunFolder,
  planned: RunRecord<Recipe> & { plan: ChainPlan },
  attempt: Attempt,
  job: Job<ChainEvent>,
): Promise<RunResult> {
  let record = planned;
  let busySeconds = 0;
  const { recipe, plan } = record;
  job.emit({ type: "plan", folder: folder.root, plan: withUpShares(plan) as Plan });
  for (const message of plan.warnings) job.emit({ type: "warning", message });
  const session = new Session(open, recipe.engine.restarts, folder.kernelLog, job);

  async function open() {
    job.emit({ type: "info", message: `Starting the ${recipe.engine.kind} engine` });
    const engine = await (attempt.early?.take() ?? startEngine(folder, recipe, attempt, job));
    const { versions, ...device } = engine.info;
    const hardware = { ...device, cpu: cpus()[0]?.model ?? "unknown" };
    const deviceName = device.device === "cuda" ? (device.gpus[0]?.name ?? "a GPU") : "the CPU";
    const processes = device.processes > 1 ? `, with ${device.processes} processes` : "";
    job.emit({ type: "info", message: `Computing on ${deviceName} in ${device.precision}${processes}` });
    record = { ...record, versions: { ...controllerVersions(), ...versions }, hardware };
    await writeRunRecord(folder, record).catch(async (error) => {
      await engine.close();
      throw error;
    });
    return timingWork(engine, (seconds) => (busySeconds += seconds));
  }

  async function recordTime(): Promise<void> {
    if (busySeconds === 0) return;
    const time = {
      wallSeconds: (record.time?.wallSeconds ?? 0) + (performance.now() - attempt.startedAt) / 1000,
      busySeconds: (record.time?.busySeconds ?? 0) + busySeconds,
    };
    await writeRunRecord(folder, { ...record, time });
  }

  await keepCodeHistory(folder, job.codeHistory);
  const sweep = await sweepAbove(folder);
  const task = new JsonlTask(plan, folder.jsonl, job, folder);
  const tracking = await Tracking.open(folder, recipe, plan, job);
  function emit(event: JobEvent | ChainEvent): void {
    if (event.type === "step") tracking.steps(event.phase, [event]);
    if (event.type === "phase") tracking.phase(event.gain);
    job.emit(event);
  }
  try {
    const context = { folder, recipe, plan, task, session, shared: sweep?.folder.shared, job: { ...job, emit } };
    const liveReport = new LiveReport(context, context.job);
    const acceptances = await Acceptances.open(context, attempt.onAccept);
    await new InterimReport(folder, job)
      .during(() => runChain(context, liveReport, acceptances))
      .finally(() => session.close())
      .catch(async (error) => {
        // The chain's error is the one to throw. If it is a full disk, this write fails too.
        await recordTime().catch(() => {});
        throw error;
      });
    await recordTime();
    const report = await liveReport.finish();
    tracking.verdict(report.gain);
    // Each run reports on its sweep, since the tasks of a Slurm array have no process above them to do that.
    if (sweep) await reportSweep(sweep, job);
    return { ...report, ...(await acceptances.finish()) };
  } finally {
    await tracking.close();
  }
}

function plannerFor(external: GivenCheckpoints | undefined) {
  return external ? planCheckpoints(external) : planChain;
}

/** A local writer of held-out questions gets an engine of its own, which ends before the chain's starts. */
async function adoptWithWriter(
  folder: RunFolder,
  old: RunRecord<Recipe>,
  change: Change,
  options: ResumeOptions,
  job: Job,
): ReturnType<typeof adopt> {
  const { recipe } = change.draft;
  const open = () => startEngine(folder, recipe, options, job);
  const session = new Session(open, recipe.engine.restarts, folder.kernelLog, job);
  const context = { folder, session, shared: (await sweepAbove(folder))?.folder.shared, job };
  const writing: Writing = (writer, assignment) => writeOnce(writer, assignment, context);
  return adopt(folder, old, { ...change, draft: { ...change.draft, writing } }, job).finally(() => session.close());
}

/** A chain that grows takes in what has arrived whole. If that is nothing, it keeps its plan and reads no source. */
async function adoptArrivals(
  folder: RunFolder,
  old: RunRecord<Recipe>,
  change: Change,
  attempt: Attempt,
  job: Job,
): ReturnType<typeof adopt> {
  const { draft, given, replace } = change;
  const { recipe } = draft;
  if (given || !hasIntake(recipe, folder)) return adoptWithWriter(folder, old, change, attempt, job);
  const isSameRecipe = !replace && digest(recipe) === digest(old.recipe);
  const plan = isSameRecipe && old.plan && !(await damageToData(folder, old.plan, job)) ? old.plan : undefined;
  for (let reading = 1; ; reading++) {
    const arrivals = await awaitArrivals(recipe, folder, job);
    if (plan && arrivals.stamp && arrivals.stamp === old.sources) return { ...old, plan };
    try {
      const intake = await openIntake(recipe, folder, { ...attempt, arrivals }, job);
      return await adoptWithWriter(folder, old, { ...change, draft: { ...draft, intake }, arrivals }, attempt, job);
    } catch (error) {
      if (!(error instanceof StillWritingError)) throw error;
      if (arrivals.changing.length === 0 && reading < MOST_READINGS) continue;
      if (!plan) throw error;
      job.emit({ type: "warning", message: error.message });
      return { ...old, plan };
    }
  }
}

/** Keeps the run from replacing any file that it reads, or that another run of its sweep reads. */
async function protectInputs(
  folder: RunFolder,
  recipe: Recipe,
  external: GivenCheckpoints | undefined,
  job: Job,
): Promise<void> {
  const others = (await sweepAbove(folder))?.record.runs.map((member) => member.recipe as Recipe) ?? [];
  folder.protect(await filesReadBy([recipe, ...others], external?.checkpoints ?? [], job));
}

/** An engine in this process would hold up the data, and Python isn't installed for a recipe that may yet be refused. */
async function canStartEarly({ engine, phases }: Recipe, job: Job): Promise<boolean> {
  // A local writer may need the device while the data is prepared.
  if (phases.some(localWriterOf)) return false;
  if (engine.kind !== "torch") return false;
  const { locatePython } = await import("../../engines/torch/python.js");
  return (await locatePython(job, engine.device)).ready;
}

/** The engine's settings, or the machine, may have changed since the run was planned. */
async function checkFp8Again(draft: Draft, plan: ChainPlan, job: Job): Promise<void> {
  if (!draft.recipe.engine.matmul) return;
  const trials = plan.phases.flatMap(trainingsOf).flatMap(({ training }) => trialsOf(training));
  const setups = trials.map(({ identity }) => identity.setup);
  await checkFp8(draft, await readModelConfig(await folderOf(plan.model, job, false)), setups, job);
  if (draft.problems.any) throw draft.problems.error();
}

export async function startRun(
  folder: RunFolder,
  draft: Draft,
  external: GivenCheckpoints | undefined,
  options: StartOptions,
  job: Job<ChainEvent>,
): Promise<RunResult> {
  const { recipe, problems } = draft;
  const planner = plannerFor(external);
  const attempt = await beginAttempt(folder, options);
  // This finds the rest of the problems and throws them all, without making a folder for a run that can't start.
  if (problems.any) await withScratchFolder((scratch) => planner(draft, scratch, [], job));
  const existed = { root: existsSync(folder.root), lock: existsSync(folder.lock) };
  await protectInputs(folder, recipe, external, job);

  return withRunLock(folder, job, async (lockedJob) => {
    const job = { ...lockedJob, codeHistory: await readCodeHistory(folder) };
    const old = await readRunRecord<Recipe>(folder);
    const firstRecord = newRunRecord(draft, external);
    // Written before the data is, so that a run stopped while preparing can be resumed from its folder.
    if (!old?.plan) await writeRunRecord(folder, firstRecord);
    if (!old) await new InterimReport(folder, job).write();
    async function beforeData(stateless: PlannedModel): Promise<void> {
      // Only a new run is sure to have something to compute.
      if (old?.plan || existsSync(folder.phases) || !(await canStartEarly(recipe, job))) return;
      attempt.early ??= headStart(stateless, (early) => startEngine(folder, recipe, options, early), job);
    }
    const change = { draft: { ...draft, beforeData }, planner, given: external, replace: options.replace ?? false };
    try {
      const record = await adoptArrivals(folder, old ?? firstRecord, change, attempt, job).catch(async (error) => {
        // Discarded first, since a kernel that fails writes its log into the folder.
        await attempt.early?.discard();
        const holdsWork = existsSync(folder.phases) || existsSync(folder.answers);
        if (error instanceof InputError && !old && !holdsWork) await abandon(folder, existed);
        throw error;
      });
      return await executePlan(folder, record, attempt, job);
    } finally {
      await attempt.early?.discard();
    }
  });
}

export async function resumeRun(folder: RunFolder, options: ResumeOptions, job: Job<ChainEvent>): Promise<RunResult> {
  const attempt = await beginAttempt(folder, options);
  await requireRunRecord(folder);
  return withRunLock(folder, job, async (lockedJob) => {
    const job = { ...lockedJob, codeHistory: await readCodeHistory(folder) };
    const old = await requireRunRecord<Recipe>(folder);
    const { plan, given: external } = old;
    const draft = await readRecipe(old.recipe, options.set, old.keptDefaults);
    await protectInputs(folder, draft.recipe, external, job);
    const damage = plan && (await damageToData(folder, plan, job));
    if (damage) job.emit({ type: "warning", message: `${damage}. Preparing the data again.` });
    const keepsPlan = (options.set ?? []).every((change) =>
      /^(engine\.|slurm\.|report\.|trackers=|checkpoints\.keep=)/.test(change),
    );
    if (plan && !damage && keepsPlan && !draft.problems.any) {
      await checkFp8Again(draft, plan, job);
      const record = { ...old, recipe: draft.recipe, plan };
      await writeRunRecord(folder, record);
      return executePlan(folder, record, attempt, job);
    }
    const change = { draft, planner: plannerFor(external), given: external, replace: options.replace ?? false };
    return executePlan(folder, await adoptArrivals(folder, old, change, attempt, job), attempt, job);
  });
}
