import { stat, statfs } from "node:fs/promises";
import { join } from "node:path";
import type { Context } from "../chain/context.js";
import { hasWeights, type PlannedPhase, trainingsOf } from "../core/plan.js";
import { diskNeeded } from "../recipe/estimate.js";
import { filesUnder, remove } from "../support/durable.js";
import { DiskFullError, ifMissing } from "../support/errors.js";
import { bytes } from "../support/words.js";
import { writeChecksummed } from "./checksummed.js";
import { finishedRecord, readPhaseRecord } from "./records.js";

async function sizeUnder(folder: string): Promise<number> {
  let size = 0;
  for (const file of (await filesUnder(folder).catch(ifMissing)) ?? []) size += (await stat(join(folder, file))).size;
  return size;
}

/** Refuses to begin what there is no room to finish. */
export async function checkDisk({ folder, plan, recipe }: Context): Promise<void> {
  const unfinished = new Set<PlannedPhase>();
  for (const phase of plan.phases) {
    for (const { training, reset } of trainingsOf(phase)) {
      if (!(await finishedRecord(folder.training(phase.name, reset), training))) unfinished.add(phase);
    }
  }
  let needed = diskNeeded([...unfinished], recipe.checkpoints);
  for (const { name } of unfinished) needed -= await sizeUnder(folder.training(name).root);
  const { bavail, bsize } = await statfs(folder.root);
  if (needed <= bavail * bsize) return;
  throw new DiskFullError(
    `The phases still to train need up to ${bytes(needed)} of disk, but ${folder.root} has ${bytes(bavail * bsize)} free. ` +
      "Free some space, move the run, or set checkpoints.keep: 1.",
  );
}

/** Deletes the checkpoints that `checkpoints.keep` no longer covers, now that the first `evaluated` phases are done. */
export async function prune(evaluated: number, { folder, plan, recipe, job }: Context): Promise<void> {
  const { keep } = recipe.checkpoints;
  for (const phase of keep === "all" ? [] : plan.phases.slice(0, evaluated).filter(hasWeights).slice(0, -keep)) {
    for (const { reset } of trainingsOf(phase)) {
      const own = folder.training(phase.name, reset);
      const record = await readPhaseRecord(own);
      if (record && !record.pruned) {
        // Marked first, or a crash in between would look like damage and bring it back.
        await writeChecksummed(own.record, { ...record, pruned: true });
        job.emit({ type: "info", message: `Deleting ${own.model} (checkpoints.keep is ${keep})` });
      }
      await remove(own.model);
    }
  }
}
