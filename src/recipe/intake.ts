// Opens the intake of a chain that grows: one with `periods: all`, or a fork of one.

import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { type Batch, isNew, readIntake } from "../store/run/intake.js";
import { finishedPhases, readRunRecord, unlearnedPeriods } from "../store/run/records.js";
import type { RunFolder } from "../store/run/run-folder.js";
import { InputError } from "../support/errors.js";
import { digest } from "../support/files/hash.js";
import { type Job, pause } from "../support/job.js";
import { packageVersion } from "../support/places.js";
import { briefly, duration } from "../support/words.js";
import { periodOf, today } from "../tasks/filings/dates.js";
import { holdsBack, Intake } from "../tasks/intake/intake.js";
import { type WatchSettings, watchSettings } from "../tasks/intake/settings.js";
import { changedSince, type SeenFile, secondsToSettle, snapshotOf } from "../tasks/intake/snapshot.js";
import { taskInputs } from "../tasks/kinds.js";
import { filesReadBy } from "./inputs.js";
import type { Recipe } from "./schema.js";

/** A shorter wait isn't worth a message. */
const ANNOUNCED_WAIT_SECONDS = 1;

/** Reading again, once the files have settled, may succeed. */
export class StillWritingError extends InputError {
  constructor(files: SeenFile[]) {
    super(`Nothing new is taken while this is being written: ${briefly(files.map(({ path }) => path))}.`);
  }
}

export function takesAllPeriods({ phases }: Recipe): boolean {
  return phases.some(({ periods }) => periods === "all");
}

export function hasIntake(recipe: Recipe, folder: RunFolder): boolean {
  return takesAllPeriods(recipe) || existsSync(folder.intake);
}

export function watchSettingsOf(recipe: Recipe): WatchSettings {
  return recipe.watch ?? watchSettings.parse({});
}

/** Every local file that the recipe reads. None is opened. */
export async function lookAtFiles(recipe: Recipe, job: Job): Promise<SeenFile[]> {
  const { documents, data } = recipe;
  const rest = { ...recipe, documents: documents && { ...documents, files: [] }, data: { ...data, filings: [] } };
  return snapshotOf([documents?.files ?? data.filings ?? []].flat(), await filesReadBy([rest], [], job), job);
}

/** While this stays the same, so does what the periods would take. Every kind of period ends with a month. */
export function stampOf(files: SeenFile[]): string {
  return digest([packageVersion, periodOf(today(), "month"), files.map(({ path, stamp }) => [path, stamp])]);
}

/** A recipe's files, once the newest has had the time to settle. */
export interface Arrivals {
  files: SeenFile[];
  /** Those that went on changing. */
  changing: SeenFile[];
  /** Undefined if the same stamp may hide a change. */
  stamp: string | undefined;
}

export async function awaitArrivals(recipe: Recipe, folder: RunFolder, job: Job): Promise<Arrivals> {
  const first = await lookAtFiles(recipe, job);
  const seconds = secondsToSettle(first, watchSettingsOf(recipe).settle);
  if (seconds > ANNOUNCED_WAIT_SECONDS)
    job.emit({ type: "info", message: `Waiting ${duration(seconds)} to see that the newest files are whole` });
  await pause(seconds, job);
  const files = seconds > 0 ? await lookAtFiles(recipe, job) : first;
  const changing = changedSince(first, files);
  // No snapshot has a Hub data set, or what a user's code imports.
  const isAllSeen = taskInputs(recipe).every((paths) => [paths ?? []].flat().every(isAbsolute));
  const isReliable = changing.length === 0 && isAllSeen && !existsSync(folder.imports);
  return { files, changing, stamp: isReliable ? stampOf(files) : undefined };
}

export interface Reopening {
  /** Every period takes its files again, as they are now. */
  replace?: boolean | undefined;
  /** So do the periods with no finished phase, since their files may have been the cause. */
  afterFailure?: boolean;
  /** Keeps only the periods up to this one, for a fork. */
  upTo?: string;
  /** Without them, as in a preview, every file is taken to be whole. */
  arrivals?: Arrivals;
  watched?: boolean | undefined;
}

/** Undefined for a recipe that lists its periods, whose phases follow their files as they are. */
export async function openIntake(
  recipe: Recipe,
  folder: RunFolder,
  { replace, afterFailure, upTo, arrivals, watched = false }: Reopening,
  job: Job,
): Promise<Intake | undefined> {
  if (!hasIntake(recipe, folder)) return undefined;
  const plan = (await readRunRecord(folder))?.plan ?? null;
  const reached = plan?.phases.at(-1)?.period;
  const changing = arrivals?.changing ?? [];
  const finished = await finishedPhases(folder, plan);
  const periodInHand = plan?.phases[finished.length]?.period;
  const lastKept = afterFailure ? (finished.at(-1)?.planned.period ?? "") : upTo;
  const isKept = ({ period }: Batch): boolean => lastKept === undefined || period <= lastKept;
  const recorded = replace ? [] : (await readIntake(folder, job)).filter(isKept);
  // Holding a period back would drop its finished phases, and no plan can do without its questions or prices.
  const needed = changing.filter((file) => file.date === undefined || (replace && reached && holdsBack(file, reached)));
  if (needed.length > 0) throw new StillWritingError(needed);
  return new Intake({
    recorded,
    reached,
    refused: unlearnedPeriods(finished).filter((period) => period !== periodInHand),
    changing,
    takesOpen: watchSettingsOf(recipe).takeOpen || !takesAllPeriods(recipe),
    skipsBad: watched || recorded.length > 0,
    today: today(),
  });
}

/** Throws if a file changed, or came, while a period that it may belong to was being read for the first time. */
export async function checkUnchanged(recipe: Recipe, { files }: Arrivals, batches: Batch[], job: Job): Promise<void> {
  const lastNew = batches.findLast(isNew);
  if (!lastNew) return;
  const changed = changedSince(files, await lookAtFiles(recipe, job)).filter((file) => holdsBack(file, lastNew.period));
  if (changed.length > 0) throw new StillWritingError(changed);
}
