import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { planChain } from "../recipe/make-plan.js";
import { type Draft, type RecipeSource, readRecipe } from "../recipe/read.js";
import type { Recipe } from "../recipe/schema.js";
import { findJob, isActive, type SlurmJob, submitScript } from "../slurm/jobs.js";
import { jobScript } from "../slurm/script.js";
import { secondsOf } from "../slurm/settings.js";
import { readRunRecord } from "../store/records.js";
import { RunFolder } from "../store/run-folder.js";
import { jsonText, withScratchFolder, writeDurably } from "../support/durable.js";
import { InputError, ifMissing } from "../support/errors.js";
import { type Events, eventsOf, type Job, type JobOptions } from "../support/job.js";
import { packageFolder } from "../support/places.js";
import { shown } from "../support/words.js";
import { pinnedModels } from "./adopt.js";
import { checkIsOurs, RunBusyError } from "./hold.js";
import { findReplacements, ReplaceError } from "./replacements.js";

/** Slurm may send its signal up to a minute early. */
const SLACK_SECONDS = 60;

export interface SubmitOptions extends JobOptions {
  /** The run folder. By default `checkpoints/<name>`. */
  out?: string;
  set?: string[];
  replace?: boolean;
  /** Only makes the script: nothing is written or submitted, and neither the model nor the filings are looked at. */
  dryRun?: boolean;
}

export interface Submission {
  folder: string;
  script: string;
  /** Null after a dry run. */
  jobId: string | null;
}

/** The job last submitted for a run. */
export async function jobOf(folder: RunFolder): Promise<SlurmJob | null> {
  const id = (await readFile(folder.slurm.jobId, "utf8").catch(ifMissing))?.trim();
  return id ? findJob(id) : null;
}

/** The recipe with its engine spread over what the job asks for. */
function onCluster({ recipe, problems }: Draft): Recipe & { slurm: { nodes: number; gpus: number } } {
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
  return { ...recipe, engine: { ...engine, nodes, processes }, slurm: { ...slurm, nodes, gpus } };
}

/** Finds now what the job would only find after its wait in the queue. */
async function checkCanRun(draft: Draft, folder: RunFolder, replace: boolean, job: Job): Promise<void> {
  await checkIsOurs(folder);
  const earlier = await jobOf(folder);
  if (earlier && isActive(earlier)) {
    throw new RunBusyError(
      `Job ${earlier.id} is already ${earlier.state?.toLowerCase()} for ${folder.root}. Wait for it, or cancel it.`,
    );
  }
  const pinned = pinnedModels((await readRunRecord(folder))?.plan ?? null);
  const plan = await withScratchFolder((scratch) => planChain(draft, scratch, pinned, job));
  for (const message of plan.warnings) job.emit({ type: "warning", message });
  const replacements = await findReplacements(folder, plan);
  if (replacements.length > 0 && !replace) throw new ReplaceError(folder.root, replacements);
}

/** Runs a recipe as a Slurm job that requeues itself until the chain is done. */
export function submit(source: RecipeSource, options: SubmitOptions = {}): Events<Submission> {
  return eventsOf(options, async (job) => {
    const draft = await readRecipe(source, options.set);
    const recipe = onCluster(draft);
    const folder = new RunFolder(options.out ?? join("checkpoints", recipe.name));
    if (/[\p{Cc}\\]/u.test(folder.root)) {
      throw new InputError(`Slurm can't write its log to ${shown(folder.root)}, which has a backslash or a line end.`);
    }
    // The job reads a copy of the recipe, so that editing it while the job waits changes nothing.
    const run = ["run", folder.slurm.recipe, "--out", folder.root, ...(options.replace ? ["--replace"] : [])];
    const command = [process.execPath, join(packageFolder, "dist", "cli", "main.js"), ...run];
    const script = jobScript({ ...recipe.slurm, name: recipe.name, log: folder.slurm.log, command });
    if (options.dryRun) {
      if (draft.problems.any) throw draft.problems.error();
      return { folder: folder.root, script, jobId: null };
    }
    await checkCanRun(draft, folder, options.replace ?? false, job);
    await writeDurably(folder.slurm.recipe, jsonText(recipe));
    await writeDurably(folder.slurm.script, script);
    const jobId = await submitScript(folder.slurm.script);
    await writeDurably(folder.slurm.jobId, `${jobId}\n`);
    return { folder: folder.root, script, jobId };
  });
}
