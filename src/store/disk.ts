import { stat, statfs } from "node:fs/promises";
import { join } from "node:path";
import { sum } from "es-toolkit";
import { hasWeights, type Plan, type PlannedPhase, trainingsOf } from "../core/plan.js";
import { filesUnder } from "../support/durable.js";
import { DiskFullError, ifMissing } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { bytes } from "../support/words.js";
import { finishedRecord, readPhaseRecord, type StoredRecipe } from "./records.js";
import type { RunFolder } from "./run-folder.js";
import { recordTraining } from "./training.js";

type Keep = StoredRecipe["checkpoints"]["keep"];

/** Two are kept while a third is written. */
const STATES_AT_ONCE = 3;

/** The most that training these phases can take at once. Linked shards make it less. */
export function diskNeeded(phases: PlannedPhase[], keep: Keep): number {
  const estimates = phases.map((phase) => trainingsOf(phase).map(({ training }) => training.estimate));
  const checkpoints = estimates.map((own) => sum(own.map(({ checkpointBytes }) => checkpointBytes)));
  const held = checkpoints.toSorted((a, b) => b - a).slice(0, keep === "all" ? undefined : keep + 1);
  return sum(held) + STATES_AT_ONCE * Math.max(0, ...estimates.flat().map(({ stateBytes }) => stateBytes));
}

async function sizeUnder(folder: string): Promise<number> {
  let size = 0;
  for (const file of (await filesUnder(folder).catch(ifMissing)) ?? []) size += (await stat(join(folder, file))).size;
  return size;
}

/** Refuses to begin what there is no room to finish. */
export async function checkDisk(folder: RunFolder, plan: Plan, keep: Keep): Promise<void> {
  const unfinished = new Set<PlannedPhase>();
  for (const phase of plan.phases) {
    for (const { training, reset } of trainingsOf(phase)) {
      if (!(await finishedRecord(folder.training(phase.name, reset), training))) unfinished.add(phase);
    }
  }
  let needed = diskNeeded([...unfinished], keep);
  for (const { name } of unfinished) needed -= await sizeUnder(folder.training(name).root);
  const { bavail, bsize } = await statfs(folder.root);
  if (needed <= bavail * bsize) return;
  throw new DiskFullError(
    `The phases still to train need up to ${bytes(needed)} of disk, but ${folder.root} has ${bytes(bavail * bsize)} free. ` +
      "Free some space, move the run, or set checkpoints.keep: 1.",
  );
}

/** Deletes the `evaluated` phases' checkpoints that `checkpoints.keep` no longer covers, and the recipe doesn't read. */
export async function prune(folder: RunFolder, evaluated: PlannedPhase[], keep: Keep, job: Job): Promise<void> {
  for (const phase of keep === "all" ? [] : evaluated.filter(hasWeights).slice(0, -keep)) {
    for (const { reset } of trainingsOf(phase)) {
      const own = folder.training(phase.name, reset);
      const record = await readPhaseRecord(own);
      if (await folder.ledger.firstRead(own.model)) continue;
      if (record && !record.pruned) {
        // Marked first, or a crash in between would look like damage and bring it back.
        await recordTraining(own, { ...record, pruned: true });
        job.emit({ type: "info", message: `Deleting ${own.model} (checkpoints.keep is ${keep})` });
      }
      await folder.ledger.remove(own.model);
    }
  }
}
