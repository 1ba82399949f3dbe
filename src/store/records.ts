// run.json, phase.json and steps.jsonl.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Memory } from "../core/memory.js";
import type { Plan, Training } from "../core/plan.js";
import type { EngineInfo } from "../engines/contract.js";
import type { Step } from "../learn/method.js";
import type { Given } from "../recipe/plan-checkpoints.js";
import type { Recipe } from "../recipe/schema.js";
import { writeIfChanged } from "../support/durable.js";
import { InputError, ifMissing } from "../support/errors.js";
import type { FileHashes } from "../support/hash.js";
import { jsonText } from "../support/json.js";
import { packageVersion } from "../support/places.js";
import { readJson } from "../support/text-files.js";
import { readChecksummed } from "./checksummed.js";
import { FORMAT_VERSION, type RunFolder, type TrainingFolder } from "./run-folder.js";

export interface RunRecord {
  formatVersion: number;
  recipe: Recipe;
  /** In a folder made by `evaluate`, what it was asked about. */
  given?: Given | undefined;
  /** Null until the data is first prepared. */
  plan: Plan | null;
  /** Both are of the latest process that computed something. */
  versions: Record<string, string>;
  hardware: (Omit<EngineInfo, "versions"> & { cpu: string }) | null;
}

/** How far saving the weights moved the log-probabilities of a probe batch, beside how far training did. */
export interface Conversion {
  probeTokens: number;
  meanUpdate: number;
  meanDrift: number;
  maxDrift: number;
  updateKept: number | null;
}

export interface PhaseRecord extends Pick<Training, "id" | "identity" | "settings" | "rows"> {
  /** Of the files in model/ and adapter/. */
  sha256: FileHashes;
  /** Of the checkpoint as a whole. Both are null for a phase that leaves the weights alone. */
  digest: string | null;
  conversion: Conversion | null;
  pruned: boolean;
  /** All that it hands on, what it inherited included. */
  memory: Memory;
  /** How many it took. */
  steps: number;
  /** Why it learned nothing, if it didn't. */
  shortfall: string | null;
}

export function ownVersions(): RunRecord["versions"] {
  return { gainchain: packageVersion, node: process.versions.node };
}

/** `required` is a key that every such record has. */
export async function readVersioned<Kept extends { formatVersion: number }>(
  path: string,
  required: keyof Kept,
): Promise<Kept> {
  const remedy = "Delete it and run the recipe again: finished phases are kept.";
  const record = (await readJson(path).catch((error) => {
    throw new InputError(`${error.message} ${remedy}`);
  })) as Partial<Kept> | null;
  if (typeof record?.formatVersion === "number" && record.formatVersion > FORMAT_VERSION) {
    throw new InputError(
      `${dirname(path)} has format version ${record.formatVersion}, written by a newer gainchain. ` +
        `This one (${packageVersion}) reads up to version ${FORMAT_VERSION}. Upgrade gainchain.`,
    );
  }
  if (record?.formatVersion !== FORMAT_VERSION || !record[required]) {
    throw new InputError(`${path} isn't the record of a gainchain run. Choose another folder.`);
  }
  return record as Kept;
}

export async function readRunRecord(folder: RunFolder): Promise<RunRecord | undefined> {
  return existsSync(folder.record) ? readVersioned<RunRecord>(folder.record, "recipe") : undefined;
}

export async function requireRunRecord(folder: RunFolder): Promise<RunRecord> {
  const record = await readRunRecord(folder);
  if (!record) throw new InputError(`${folder.root} has no run.json, so it isn't a run folder.`);
  return record;
}

export async function writeRunRecord(folder: RunFolder, record: RunRecord): Promise<void> {
  await writeIfChanged(folder.record, jsonText(record));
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

export async function readSteps({ steps }: TrainingFolder): Promise<Step[]> {
  const lines = (await readFile(steps, "utf8").catch(ifMissing))?.split("\n") ?? [];
  // The last line is empty, or still being written.
  return lines.slice(0, -1).map((line) => JSON.parse(line));
}
