// What `submit` leaves in a run folder.

import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { findJob, type SlurmJob, type SubmitRequest, submitScript } from "../../slurm/jobs.js";
import { ifMissing } from "../../support/errors.js";
import { writeDurably } from "../../support/files/durable.js";
import { readJson } from "../../support/files/text-files.js";
import type { JobOptions } from "../../support/job.js";
import { jsonText } from "../../support/json.js";
import { packageVersion } from "../../support/places.js";
import { dropDefaultKeyVariable } from "../migrations.js";
import type { StoredRecipe } from "./records.js";
import { RunFolder } from "./run-folder.js";

/** The job reads this copy, so that editing the recipe while it waits changes nothing. */
export async function writeJobRecipe({ slurm }: RunFolder, recipe: StoredRecipe): Promise<void> {
  await slurm.ledger.write(slurm.recipe, jsonText({ ...recipe, gainchainVersion: packageVersion }));
}

/** Undefined unless `path` is a job's copy of a recipe. A copy with no version is from release 7ab7e41 or before. */
export async function readJobRecipe(path: string): Promise<object | undefined> {
  const { slurm } = new RunFolder(resolve(path, "../.."));
  if (slurm.recipe !== resolve(path) || !(await slurm.ledger.owns(slurm.recipe))) return undefined;
  const { gainchainVersion, ...recipe } = Object(await readJson(path));
  if (!gainchainVersion) dropDefaultKeyVariable(recipe);
  return recipe;
}

/** Returns the job's id. */
export async function submitJob(folder: RunFolder, script: string, request: SubmitRequest): Promise<string> {
  await folder.slurm.ledger.claim(folder.slurm.script, folder.slurm.jobId, folder.slurm.log);
  await writeDurably(folder.slurm.script, script);
  const jobId = await submitScript(folder.slurm.script, request);
  await writeDurably(folder.slurm.jobId, `${jobId}\n`);
  return jobId;
}

/** The job last submitted for a run. */
export async function jobOf(folder: RunFolder, options?: JobOptions): Promise<SlurmJob | null> {
  const id = (await readFile(folder.slurm.jobId, "utf8").catch(ifMissing))?.trim();
  return id ? findJob(id, options) : null;
}
