import { join } from "node:path";
import { dryPlan } from "../recipe/plan/dry-plan.js";
import type { Draft, RecipeSource } from "../recipe/read.js";
import { readForRun } from "../recipe/read-for-run.js";
import type { Recipe } from "../recipe/schema.js";
import { isActive } from "../slurm/jobs.js";
import { jobFlags, jobScript } from "../slurm/script.js";
import { secondsOf } from "../slurm/settings.js";
import { RunFolder } from "../store/run/run-folder.js";
import { RunBusyError } from "../store/run/run-lock.js";
import { jobOf, submitJob, writeJobRecipe } from "../store/run/slurm-files.js";
import { SweepFolder } from "../store/run/sweep.js";
import { GainchainError, InputError } from "../support/errors.js";
import { type Events, eventsOf, type Job } from "../support/job.js";
import { packageFolder } from "../support/places.js";
import { shown } from "../support/words.js";
import { previewsOf } from "./plan.js";
import type { RunOptions } from "./run.js";
import { recordSweep } from "./runs/sweep.js";

/** Slurm may send its signal up to a minute early. */
const SLACK_SECONDS = 60;

export interface SubmitOptions extends Omit<RunOptions, "openEngine"> {
  /** Only makes the script: nothing is written or submitted, and neither the model nor the filings are looked at. */
  dryRun?: boolean;
}

export interface Submission {
  folder: string;
  script: string;
  /** Null after a dry run. */
  jobId: string | null;
}

/** The recipe with its engine spread over what the job asks for. */
function onCluster({ recipe, problems }: Draft, job: Job): Recipe & { slurm: { nodes: number; gpus: number } } {
  const { engine, slurm } = recipe;
  const { nodes = engine.nodes, gpus = engine.device === "cpu" ? 0 : engine.processes, time, notice } = slurm;
  if (gpus > 0 && engine.processes > gpus) {
    problems.add(["slurm", "gpus"], `is ${gpus}, but engine.processes is ${engine.processes}. Each needs a GPU.`);
  }
  if (time !== undefined && secondsOf(time) > 0 && secondsOf(time) <= notice + SLACK_SECONDS) {
    problems.add(
      ["slurm", "time"],
      `is ${time}, but the run is stopped ${notice} seconds before that. Raise it, or lower slurm.notice.`,
    );
  }
  const processes = engine.processes === 1 ? Math.max(1, gpus) : engine.processes;
  if (gpus > 0 && engine.device === "cpu") {
    job.emit({ type: "warning", message: `slurm.gpus is ${gpus}, but engine.device is cpu, so they will stand idle.` });
  }
  // A job that can't use its GPUs must fail, not compute on the CPU while it holds them.
  const device = gpus > 0 && engine.device === "auto" ? "cuda" : engine.device;
  return { ...recipe, engine: { ...engine, nodes, processes, device }, slurm: { ...slurm, nodes, gpus } };
}

async function checkNotQueued(folder: RunFolder, { signal }: Job): Promise<void> {
  const earlier = await jobOf(folder, { signal });
  if (earlier?.state === null && earlier.detail) {
    throw new GainchainError(`Job ${earlier.id} may still be queued for ${folder.root}: ${earlier.detail} Try again.`);
  }
  if (earlier && isActive(earlier)) {
    throw new RunBusyError(
      `Job ${earlier.id} is already ${earlier.state?.toLowerCase()} for ${folder.root}. Wait for it, or cancel it.`,
    );
  }
}

/** Runs a recipe as a Slurm job that requeues itself until the chain is done. A sweep's runs make a job array. */
export function submit(source: RecipeSource, options: SubmitOptions = {}): Events<Submission> {
  return eventsOf(options, async (job) => {
    const { draft, members, out } = await readForRun(source, options, job);
    const folder = new RunFolder(out);
    if (/[\p{Cc}\\]/u.test(folder.root)) {
      throw new InputError(`Slurm can't write its log to ${shown(folder.root)}, which has a backslash or a line end.`);
    }
    const sweep = new SweepFolder(folder.root);
    const runs = (members ?? [{ folder: "", draft }]).map((member) => ({
      folder: sweep.run(member),
      draft: member.draft,
      recipe: onCluster(member.draft, job),
    }));
    const recipes = runs.map(({ recipe }) => recipe);
    const commands = runs.map(({ folder: { slurm, root } }) => [
      ...[process.execPath, join(packageFolder, "dist", "cli", "main.js")],
      ...["run", slurm.recipe, "--out", root, ...(options.replace ? ["--replace"] : [])],
      ...(options.onAccept ? ["--on-accept", options.onAccept] : []),
    ]);
    // The tasks of an array all get the same share of the cluster.
    const largest = (key: "nodes" | "gpus"): number => Math.max(...recipes.map(({ slurm }) => slurm[key]));
    const { name, slurm } = draft.recipe;
    const processes = Math.max(...recipes.map(({ engine }) => engine.processes));
    const resources = { nodes: largest("nodes"), gpus: largest("gpus"), processes };
    const request = { ...slurm, ...resources, name, log: folder.slurm.log, commands };
    const script = jobScript(request);
    if (options.dryRun) {
      for (const { problems } of runs.map((run) => run.draft)) if (problems.any) throw problems.error();
      return { folder: folder.root, script, jobId: null };
    }
    await checkNotQueued(folder, job);
    const plans = members
      ? (await recordSweep(sweep, members, options.replace, job)).plans
      : await dryPlan(runs, options, job);
    await previewsOf(recipes, plans, job);
    for (const run of runs) await writeJobRecipe(run.folder, run.recipe);
    const jobId = await submitJob(folder, script, { flags: jobFlags(request), signal: job.signal });
    return { folder: folder.root, script, jobId };
  });
}
