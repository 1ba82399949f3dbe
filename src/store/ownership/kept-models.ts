// Pruning, --replace, a new export and deleting a learner all remove checkpoints. So a learner, a chain or a server
// that depends on such a checkpoint keeps hard links to its files, and needs no reference counting.

import { randomUUID } from "node:crypto";
import { existsSync, realpathSync, statSync } from "node:fs";
import { link, mkdir, readdir, realpath, rename, rmdir } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, sep } from "node:path";
import { compact, uniq } from "es-toolkit";
import type { ChainPlan, PlannedModel } from "../../core/plan.js";
import { BASE_FILE, checkpointFiles, linkOrCopy, namedTemplateFiles } from "../../engines/checkpoint/files.js";
import type { OpenedCheckpoint } from "../../engines/contract.js";
import { keptFolder, loadingOf, readBaseReference } from "../../hub/bases.js";
import { folderOf } from "../../hub/models.js";
import { InputError } from "../../support/errors.js";
import { remove, sync, withFolderAside } from "../../support/files/durable.js";
import { isLocked, withLock } from "../../support/files/lock.js";
import type { Job } from "../../support/job.js";
import { ancestorsOf } from "../../support/places.js";
import { LEDGER_FOLDER } from "./file-lists.js";
import { Ledger } from "./ledger.js";

/** Folders by the digest that they are looked for under. */
export type ModelParts = Map<string, string>;

/** The run, learner or export that a checkpoint belongs to. Undefined for a user's, which gainchain never deletes. */
function ownerOf(checkpoint: string): string | undefined {
  if (!existsSync(checkpoint)) return undefined;
  const folder = realpathSync(checkpoint);
  if (existsSync(new Ledger(folder, "export").lists.main)) return folder;
  return ancestorsOf(folder).find((root) => {
    const [top, next] = relative(root, folder).split(sep);
    if (top === "phases") return existsSync(join(root, "run.json"));
    if (top === "checkpoints" || top === "states") return existsSync(join(root, "learner.json"));
    return top === LEDGER_FOLDER && (next === "models" || next === "servers");
  });
}

/** A checkpoint's folders from the top down: its adapter, exact state and whole checkpoint, where it has each. */
export function foldersOf({ folder, changes, base }: OpenedCheckpoint): string[] {
  return uniq(compact([folder, changes, base]));
}

async function placeFiles(from: string, to: string, place: (from: string, to: string) => Promise<void>): Promise<void> {
  for (const file of [...(await checkpointFiles(from)), ...(await namedTemplateFiles(from))]) {
    await mkdir(dirname(join(to, file)), { recursive: true });
    await place(await realpath(join(from, file)), join(to, file));
  }
}

/** The folders of a model that gainchain may delete. `digest` is the model's. */
export async function deletableParts(digest: string, checkpoint: OpenedCheckpoint): Promise<ModelParts> {
  const parts: ModelParts = new Map();
  let name: string | undefined = digest;
  for (const folder of foldersOf(checkpoint)) {
    if (name && ownerOf(folder)) parts.set(name, folder);
    name = existsSync(join(folder, BASE_FILE)) ? (await readBaseReference(folder)).digest : undefined;
  }
  return parts;
}

/** Returns where the parts now are. They are copied if `root` is on another disk. */
export async function keepParts(root: string, parts: ModelParts): Promise<ModelParts> {
  // Bases first, so that a kept model always has its base.
  for (const [digest, folder] of [...parts].reverse()) {
    const kept = keptFolder(root, digest);
    if (existsSync(kept)) continue;
    await withFolderAside(
      kept,
      (aside) => placeFiles(folder, aside, linkOrCopy),
      async (_, aside, syncedFiles) => {
        await syncedFiles();
        await rename(aside, kept);
        await sync(dirname(kept));
      },
    );
  }
  return new Map([...parts.keys()].map((digest) => [digest, keptFolder(root, digest)]));
}

/** The model as `root` keeps it, if it does. */
export function asKept(root: string, model: PlannedModel): PlannedModel {
  const source = keptFolder(root, model.digest);
  return existsSync(source) ? { ...model, source, keptFrom: model.keptFrom ?? model.source } : model;
}

/** A plan goes on naming its models where the recipe does, until they are deleted or written again there. */
export function withKeptModels(root: string, plan: ChainPlan): ChainPlan {
  const writtenAt = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
  function current(model: PlannedModel): PlannedModel {
    const kept = asKept(root, model);
    return kept !== model && writtenAt(join(model.source, "config.json")) > writtenAt(kept.source) ? kept : model;
  }
  return { ...plan, model: current(plan.model), baseline: current(plan.baseline) };
}

/** Links the models that a chain began from into its run folder, and drops the links that it no longer needs. */
export async function keepModelsOf(root: string, { model, baseline }: ChainPlan, job: Job): Promise<void> {
  const parts: ModelParts = new Map();
  try {
    for (const planned of [model, baseline].map((pinned) => asKept(root, pinned))) {
      const sources = compact([planned.source, planned.base?.source]).filter(isAbsolute);
      if (!sources.some(ownerOf)) continue;
      const folder = await folderOf(planned, job, false);
      const opened = { folder, ...(await loadingOf(folder, job, planned)) };
      for (const [digest, part] of await deletableParts(planned.digest, opened)) parts.set(digest, part);
    }
  } catch (error) {
    // A model that is gone is reported when it is needed, which in a finished run is never.
    if (error instanceof InputError) return;
    throw error;
  }
  await keepParts(root, parts);
  await dropOtherParts(root, parts);
}

export async function dropOtherParts(root: string, parts: ModelParts): Promise<void> {
  for (const name of await readdir(keptFolder(root)).catch(() => []))
    if (!parts.has(name)) await remove(keptFolder(root, name));
}

function serversFolder(root: string): string {
  return join(root, LEDGER_FOLDER, "servers");
}

/** Removes the links that servers left in `root`, once their locks show that they have ended. */
export async function releaseEndedServers(root: string): Promise<void> {
  const servers = serversFolder(root);
  for (const entry of await readdir(servers, { withFileTypes: true }).catch(() => [])) {
    const held = join(servers, entry.name);
    if (!entry.isDirectory() || (await isLocked(`${held}.lock`))) continue;
    for (const path of [held, `${held}.lock`]) await remove(path);
  }
  // All three are empty if the learner that was served has been deleted.
  for (const folder of [servers, dirname(servers), root]) await rmdir(folder).catch(() => {});
}

/** Runs `work` with hard links to a folder's files, or with the folder itself if none can be made (a read-only run). */
async function holdingFolder<Result>(
  folder: string,
  job: Job,
  work: (held: string) => Promise<Result>,
  linksIn: string | undefined,
): Promise<Result> {
  const owner = ownerOf(folder);
  if (!owner) return work(folder);
  const root = linksIn ?? owner;
  const held = join(serversFolder(root), randomUUID());
  let isHeld = false;
  const tidy = (): Promise<void> => releaseEndedServers(root).catch(() => {});
  await tidy();
  async function linkAndWork(): Promise<Result> {
    await mkdir(held);
    await placeFiles(folder, held, link);
    isHeld = true;
    return work(held);
  }
  try {
    return await withLock(`${held}.lock`, job, () => {}, linkAndWork).finally(tidy);
  } catch (error) {
    if (isHeld) throw error;
    return work(folder);
  }
}

/**
 * Runs `work` with the same checkpoint, in folders that no gainchain command deletes meanwhile. They are in `linksIn`,
 * or else in the run, learner or export that the checkpoint belongs to.
 */
export function holdingCheckpoint<Result>(
  checkpoint: OpenedCheckpoint,
  job: Job,
  work: (held: OpenedCheckpoint) => Promise<Result>,
  linksIn?: string,
): Promise<Result> {
  const held = new Map<string | undefined, string>();
  function hold([folder, ...rest]: string[]): Promise<Result> {
    if (folder) return holdingFolder(folder, job, (links) => held.set(folder, links) && hold(rest), linksIn);
    const { base, changes, quantization } = checkpoint;
    const top = held.get(checkpoint.folder) ?? checkpoint.folder;
    return work({ folder: top, base: held.get(base), changes: held.get(changes), quantization });
  }
  return hold(foldersOf(checkpoint));
}
