import { stat, statfs } from "node:fs/promises";
import { join } from "node:path";
import { sum, sumBy } from "es-toolkit";
import {
  type ChainPlan,
  hasWeights,
  ownsCheckpoint,
  type PlannedPhase,
  type Training,
  trainingsOf,
  trialsOf,
} from "../../core/plan.js";
import { DiskFullError, ifMissing } from "../../support/errors.js";
import { filesUnder } from "../../support/files/durable.js";
import type { Job } from "../../support/job.js";
import { bytes } from "../../support/words.js";
import { checkpointOwner } from "./deployed/latest.js";
import { untilRollback } from "./deployed/rollback.js";
import { finishedPhases, finishedRecord, readPhaseRecord, type StoredRecipe } from "./records.js";
import type { RunFolder, TrainingFolder } from "./run-folder.js";
import { prunedFolders, recordTraining } from "./training.js";
import { hasExactState } from "./whole-checkpoint.js";

type Keep = StoredRecipe["checkpoints"]["keep"];

/** Two saved states are kept while a third is written. */
const STATES_AT_ONCE = 3;

/** With patience, the states of the last two best steps stay too. */
const BEST_STATES = 2;

/** The bytes of saved states: those of the current trial, and of the best trial so far. */
function statesNeeded(training: Training): number {
  const perTrial = trialsOf(training).map(
    ({ estimate, validating }) => estimate.stateBytes * (STATES_AT_ONCE + (validating?.patience ? BEST_STATES : 0)),
  );
  return sum(perTrial.toSorted((a, b) => b - a).slice(0, 2));
}

/**
 * The bytes for a whole checkpoint, with 5% to spare for answers and reports, which would otherwise find the disk full.
 */
export function roomForWhole({ estimate }: Training): number {
  return 1.05 * estimate.checkpointBytes;
}

type StorageSettings = Pick<StoredRecipe, "checkpoints"> & { engine: { kind: string } };

/** The peak disk use of these phases, by kind of file. Hard links make the real use less. */
function needsOf(phases: PlannedPhase[], { checkpoints: { keep }, engine }: StorageSettings) {
  const trainings = phases.map((phase) => trainingsOf(phase).map(({ training }) => training));
  const isExact = ({ identity }: Training): boolean => engine.kind === "torch" && !identity.handOver;
  function largestFirst(bytesOf: (trial: Training) => number): number[] {
    const ofLargestTrial = (training: Training): number => Math.max(...trialsOf(training).map(bytesOf));
    return trainings.map((ofPhase) => sumBy(ofPhase, ofLargestTrial)).sort((a, b) => b - a);
  }
  const kept = (sizes: number[]): number => sum(sizes.slice(0, keep === "all" ? undefined : keep + 1));
  const changes = (trial: Training): number => (isExact(trial) ? 4 * trial.estimate.trainedValues : 0);
  // Later states need an adapter even once its phase is pruned, and adapter/ has it a second time.
  const adapters = sum(largestFirst((trial) => (trial.identity.setup.lora ? 2 * changes(trial) : 0)));
  const others = largestFirst((trial) => {
    if (!isExact(trial)) return trial.estimate.checkpointBytes;
    return trial.identity.setup.lora ? 0 : changes(trial);
  });
  const wholeOf = (trial: Training): number => (isExact(trial) ? trial.estimate.checkpointBytes : 0);
  return {
    handedOver: adapters + kept(others),
    savedStates: Math.max(0, ...trainings.flat().map(statesNeeded)),
    /** Whole checkpoints that are made from exact states, and so can be evicted. */
    wholes: kept(largestFirst(wholeOf)),
    oneWhole: Math.max(0, ...trainings.flat().map((training) => (isExact(training) ? roomForWhole(training) : 0))),
  };
}

/** The disk space needed if no whole checkpoint is evicted. */
export function diskNeeded(phases: PlannedPhase[], recipe: StorageSettings): number {
  const { handedOver, savedStates, wholes } = needsOf(phases, recipe);
  return handedOver + savedStates + wholes;
}

export function diskToTrain(phases: PlannedPhase[], recipe: StorageSettings): number {
  const { handedOver, savedStates } = needsOf(phases, recipe);
  return handedOver + savedStates;
}

export async function freeBytes(folder: RunFolder): Promise<number> {
  const { bavail, bsize } = await statfs(folder.root);
  return bavail * bsize;
}

async function sizeUnder(folder: string): Promise<number> {
  let size = 0;
  for (const file of (await filesUnder(folder).catch(ifMissing)) ?? []) size += (await stat(join(folder, file))).size;
  return size;
}

/** Throws unless the disk has room to finish, with one whole checkpoint. Returns the phases still to train. */
export async function checkDisk(
  folder: RunFolder,
  plan: ChainPlan,
  recipe: StorageSettings,
): Promise<Set<PlannedPhase>> {
  const unfinished = new Set<PlannedPhase>();
  let evictable = 0;
  for (const phase of plan.phases) {
    for (const { training, reset } of trainingsOf(phase)) {
      const files = folder.training(phase.name, reset);
      const record = await finishedRecord(files, training);
      if (!record) unfinished.add(phase);
      else if (hasExactState(record) && !unfinished.has(phase)) evictable += await sizeUnder(files.model);
    }
  }
  const { handedOver, savedStates, oneWhole } = needsOf([...unfinished], recipe);
  let needed = handedOver + Math.max(savedStates, oneWhole) - evictable;
  for (const { name } of unfinished) needed -= await sizeUnder(folder.training(name).root);
  const free = await freeBytes(folder);
  if (needed <= free) return unfinished;
  throw new DiskFullError(
    `The phases still to train need up to ${bytes(needed)} of disk, but ${folder.root} has ${bytes(free)} free. ` +
      "Free some space, move the run, or set checkpoints.keep: 1.",
  );
}

/**
 * Deletes the `evaluated` phases' checkpoints that `checkpoints.keep` no longer covers, and the recipe doesn't read.
 * That of a state which the run is rolled back to stays. `release` ends any work in a folder first.
 */
export async function prune(
  folder: RunFolder,
  evaluated: PlannedPhase[],
  keep: Keep,
  release: (folder: TrainingFolder) => Promise<void>,
  job: Job,
): Promise<void> {
  if (keep === "all") return;
  const weighted = evaluated.filter(hasWeights);
  const records = await Promise.all(weighted.map(({ name }) => readPhaseRecord(folder.training(name))));
  // A refused phase has no checkpoint to keep, and the next starts from the one before it.
  const oldestKept = weighted.filter((phase, index) => ownsCheckpoint(phase, records[index])).at(-keep);
  const deployed = checkpointOwner(await untilRollback(folder, await finishedPhases(folder, { phases: evaluated })));
  for (const phase of oldestKept ? weighted.slice(0, weighted.indexOf(oldestKept)) : []) {
    if (phase === deployed?.planned) continue;
    for (const { reset } of trainingsOf(phase)) {
      const files = folder.training(phase.name, reset);
      const record = await readPhaseRecord(files);
      const parts = prunedFolders(files, record);
      if ((await Promise.all(parts.map((part) => folder.ledger.firstRead(part)))).some(Boolean)) continue;
      await release(files);
      if (record?.digest && !record.pruned) {
        // Marked first, or a crash in between would look like damage and bring it back.
        await recordTraining(files, { ...record, pruned: true });
        job.emit({ type: "info", message: `Deleting ${files.model} (checkpoints.keep is ${keep})` });
      }
      await folder.ledger.remove(...parts);
    }
  }
}
