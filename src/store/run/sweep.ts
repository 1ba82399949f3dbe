// The parent folder of several runs, one for each variant and training seed.

import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { uniq } from "es-toolkit";
import type { PlannedModel } from "../../core/plan.js";
import { digest } from "../../support/files/hash.js";
import { readJson } from "../../support/files/text-files.js";
import { jsonText } from "../../support/json.js";
import type { Defaults } from "../former-defaults.js";
import { migrateDefaults } from "../migrations.js";
import { Ledger } from "../ownership/ledger.js";
import { readVersioned, type StoredRecipe } from "./records.js";
import { Folder, ReportFolder, RunFolder, SWEEP_FILE } from "./run-folder.js";

export interface Member<Recipe extends StoredRecipe = StoredRecipe> {
  /** Its run folder's name. */
  folder: string;
  variant: string;
  recipe: Recipe;
}

/** sweep.json */
export interface SweepRecord<Recipe extends StoredRecipe = StoredRecipe> {
  formatVersion: number;
  name: string;
  /** Pinned to the commits that all the runs use, whenever they start. */
  models: PlannedModel[];
  runs: Member<Recipe>[];
  keptDefaults: Defaults;
}

export class SweepFolder extends Folder {
  readonly ledger = new Ledger(this.root, "sweep");
  readonly record = this.path(SWEEP_FILE);
  /** Prepared files and answers that one run made, and the others needn't make again. It can be deleted. */
  readonly shared = this.path("shared.cache");

  constructor(path: string) {
    super(resolve(path));
  }

  run({ folder }: Pick<Member, "folder">): RunFolder {
    return new RunFolder(this.path(folder));
  }

  async read<Recipe extends StoredRecipe>(): Promise<SweepRecord<Recipe> | undefined> {
    if (!existsSync(this.record)) return undefined;
    const record = await readVersioned<SweepRecord<Recipe>>(this, "runs");
    const recipes = record.runs.map(({ recipe }) => recipe);
    return { ...record, keptDefaults: migrateDefaults(record, recipes) };
  }

  async write(record: SweepRecord): Promise<void> {
    await this.ledger.write(this.record, jsonText(record));
  }
}

export interface Sweep<Recipe extends StoredRecipe = StoredRecipe> {
  folder: SweepFolder;
  record: SweepRecord<Recipe>;
}

/** A run may be named `charts`, and no run's name begins with an underscore. */
export function reportFolderOf({ folder, record }: Sweep): ReportFolder {
  const isTaken = record.runs.some((member) => member.folder.toLowerCase() === "charts");
  return new ReportFolder(folder.root, isTaken ? "_charts" : undefined);
}

export async function sweepAt<Recipe extends StoredRecipe>(path: string): Promise<Sweep<Recipe> | undefined> {
  const folder = new SweepFolder(path);
  // Beside a run's record, a file of that name is the user's.
  if (existsSync(new RunFolder(path).record) && !(await folder.ledger.owns(folder.record))) return undefined;
  const record = await folder.read<Recipe>();
  return record && { folder, record };
}

/** The sweep that a run belongs to, while it lies in that sweep's folder. */
export async function sweepAbove({ root }: RunFolder): Promise<Sweep | undefined> {
  // A file of that name above a run may be anything, such as the user's recipe.
  const content = await readJson(join(dirname(root), SWEEP_FILE)).catch(() => null);
  const sweep = Object.hasOwn(Object(content), "formatVersion") ? await sweepAt(dirname(root)) : undefined;
  return sweep?.record.runs.some(({ folder }) => folder === basename(root)) ? sweep : undefined;
}

export function variantsOf({ runs }: SweepRecord): string[] {
  return uniq(runs.map(({ variant }) => variant));
}

/** Whether a run's recipe is the one that its sweep lists for it, but for settings that change no result. */
export function followsSweep(recipe: StoredRecipe, member: Member): boolean {
  const resultDigest = ({ engine: _e, slurm: _s, report: _r, trackers: _t, ...rest }: StoredRecipe): string =>
    digest({ ...rest, checkpoints: [rest.checkpoints.dtype, rest.checkpoints.handOver] });
  return resultDigest(recipe) === resultDigest(member.recipe);
}
