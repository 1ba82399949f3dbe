// A run's records: run.json, each training's phase.json, and tracked.json.

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { HandOver } from "../../core/learner.js";
import { type ChainPlan, isTrained, type PlannedPhase, type Training } from "../../core/plan.js";
import { withUpShares } from "../../core/up-fields.js";
import type { EngineInfo } from "../../engines/contract.js";
import { InputError } from "../../support/errors.js";
import { checksummedText, readChecksummed } from "../../support/files/checksummed.js";
import { readJson } from "../../support/files/text-files.js";
import { jsonText } from "../../support/json.js";
import { grouped } from "../../support/lists.js";
import { packageVersion } from "../../support/places.js";
import type { Defaults } from "../former-defaults.js";
import { migrateDefaults, migratePlan } from "../migrations.js";
import { withKeptModels } from "../ownership/kept-models.js";
import type { Ledger } from "../ownership/ledger.js";
import { FORMAT_VERSION, type RunFolder, type TrainingFolder } from "./run-folder.js";

/** What a recipe has whatever its task and methods. Only recipe/ knows the rest. */
export interface StoredRecipe {
  name: string;
  seed: number;
  trainingSeed?: number | undefined;
  data: Record<string, unknown>;
  prompt: object;
  engine: object;
  evaluate: { positionTokens?: number | undefined; matrix: "banded" | "full"; periods?: string[] | undefined };
  slurm: object;
  report: object;
  trackers?: string[] | undefined;
  checkpoints: { dtype: string; handOver?: string | undefined; keep: number | "all" };
}

/** Checkpoints, and the last period that each was trained on where the recipe's phases don't say. */
export interface GivenCheckpoints {
  checkpoints: string[];
  periods?: (string | number)[] | undefined;
}

export interface RunTime {
  wallSeconds: number;
  /** The time in the engine's calls that train and evaluate. */
  busySeconds: number;
}

export interface RunRecord<Recipe extends StoredRecipe = StoredRecipe> {
  formatVersion: number;
  recipe: Recipe;
  /** The former defaults that stand in for today's whenever a recipe is read for this run. */
  keptDefaults: Defaults;
  /** In a folder made by `evaluate`, what it was asked about. */
  given?: GivenCheckpoints | undefined;
  /** Null until the data is first prepared. */
  plan: ChainPlan | null;
  /** For a chain that grows: a hash of the sizes and times of the files that the plan was made from. */
  sources?: string | undefined;
  /** `versions` and `hardware` are of the latest process that computed something. */
  versions: Record<string, string>;
  hardware: (Omit<EngineInfo, "versions"> & { cpu: string }) | null;
  /** Summed over the commands that computed something, less any that were killed. */
  time?: RunTime | undefined;
}

export interface Decision {
  /** The settings that `choose` picked, and the index of their trial. */
  chosen: Record<string, unknown> | null;
  trial: number | null;
  /** Why the gate refused the phase and handed on its incoming state, if it did. */
  refusal: string | null;
  /** The probes that its gate read, if any. */
  probes?: string[];
}

export interface PhaseRecord extends HandOver, Pick<Training, "id" | "identity" | "settings" | "rows"> {
  pruned: boolean;
  /** The steps that the handed-on state has taken. */
  steps: number;
  /** Set if the phase chose, blended or had a gate. */
  decision?: Decision;
}

export function controllerVersions(): RunRecord["versions"] {
  return { gainchain: packageVersion, node: process.versions.node };
}

/** The record of a run that has computed nothing yet. */
export function newRunRecord<Recipe extends StoredRecipe>(
  { recipe, keptDefaults }: Pick<RunRecord<Recipe>, "recipe" | "keptDefaults">,
  given?: GivenCheckpoints,
): RunRecord<Recipe> {
  const versions = controllerVersions();
  return { formatVersion: FORMAT_VERSION, recipe, keptDefaults, given, plan: null, versions, hardware: null };
}

/** `required` is a key that every such record has. */
export async function readVersioned<Versioned extends { formatVersion: number }>(
  { record: path, ledger }: { record: string; ledger: Ledger },
  required: keyof Versioned,
): Promise<Versioned> {
  const record = (await readJson(path).catch(async (error) => {
    if (!(await ledger.owns(path))) return null;
    throw new InputError(`${error.message} Delete it and run the recipe again: finished phases are kept.`);
  })) as Partial<Versioned> | null;
  if (typeof record?.formatVersion === "number" && record.formatVersion > FORMAT_VERSION) {
    throw new InputError(
      `${dirname(path)} has format version ${record.formatVersion}, written by a newer gainchain. ` +
        `This one (${packageVersion}) reads up to version ${FORMAT_VERSION}. Upgrade gainchain.`,
    );
  }
  if (record?.formatVersion !== FORMAT_VERSION || !record[required]) {
    throw new InputError(`${path} isn't the record of a gainchain run. Choose another folder.`);
  }
  return record as Versioned;
}

export async function readRunRecord<Recipe extends StoredRecipe>(
  folder: RunFolder,
): Promise<RunRecord<Recipe> | undefined> {
  if (!existsSync(folder.record)) return undefined;
  const record = await readVersioned<RunRecord<Recipe>>(folder, "recipe");
  const keptDefaults = migrateDefaults(record, [record.recipe]);
  return { ...record, keptDefaults, plan: record.plan && withKeptModels(folder.root, migratePlan(record.plan)) };
}

export async function requireRunRecord<Recipe extends StoredRecipe>(folder: RunFolder): Promise<RunRecord<Recipe>> {
  const record = await readRunRecord<Recipe>(folder);
  if (!record) throw new InputError(`${folder.root} has no run.json, so it isn't a run folder.`);
  return record;
}

export async function writeRunRecord(folder: RunFolder, record: RunRecord): Promise<void> {
  await folder.ledger.write(folder.record, jsonText({ ...record, plan: record.plan && withUpShares(record.plan) }));
}

export function readPhaseRecord(folder: TrainingFolder, onDamage?: () => void): Promise<PhaseRecord | undefined> {
  return readChecksummed<PhaseRecord>(folder.record, onDamage);
}

/** The record of `training`, if it has been finished in this folder. */
export async function finishedRecord(
  folder: TrainingFolder,
  training: Training,
  onDamage?: () => void,
): Promise<PhaseRecord | undefined> {
  const record = await readPhaseRecord(folder, onDamage);
  return record?.id === training.id ? record : undefined;
}

export interface FinishedPhase {
  planned: PlannedPhase;
  record: PhaseRecord;
}

export function namesOf(phases: FinishedPhase[]): string[] {
  return phases.map(({ planned }) => planned.name);
}

/** A phase with no gate is always accepted. */
export function isAccepted({ record }: { record: PhaseRecord | undefined }): boolean {
  return !record?.decision?.refusal;
}

/** The periods all of whose phases were refused. No later phase learns from their rows, or is judged by them. */
export function unlearnedPeriods(phases: { planned: PlannedPhase; record: PhaseRecord | undefined }[]): string[] {
  const byPeriod = grouped(phases, ({ planned }) => planned.period);
  return [...byPeriod].flatMap(([period, ofPeriod]) => (ofPeriod.some(isAccepted) ? [] : period));
}

/** A run's phases up to the first that isn't finished. */
export async function finishedPhases(run: RunFolder, plan: Pick<ChainPlan, "phases"> | null): Promise<FinishedPhase[]> {
  const finished: FinishedPhase[] = [];
  for (const planned of plan?.phases ?? []) {
    const record = isTrained(planned) && (await finishedRecord(run.training(planned.name), planned.training));
    if (!record) break;
    finished.push({ planned, record });
  }
  return finished;
}

/** Where the run lay when it was first sent to a tracker. That path stays its identity there after the run is moved. */
export async function firstTrackedAt({ root, ledger }: RunFolder): Promise<string> {
  const path = join(root, "tracked.json");
  const stored = await readChecksummed<{ root: string }>(path);
  if (!stored) await ledger.write(path, checksummedText({ root }));
  return stored?.root ?? root;
}
