// Finds the base that an adapter checkpoint or an exact state applies to, even after the base has been moved.
import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import { uniq } from "es-toolkit";
import { z } from "zod";
import { BASE_FOLDER, isExactState } from "../engines/checkpoint/exact-state.js";
import { BASE_FILE, isAdapter } from "../engines/checkpoint/files.js";
import type { Loading, PinnedBase } from "../engines/contract.js";
import { InputError, ifBadInput } from "../support/errors.js";
import { readJson } from "../support/files/text-files.js";
import type { Job } from "../support/job.js";
import { ancestorsOf, resolveFrom } from "../support/places.js";
import { type Located, locateFiles } from "./locate.js";

const reference = z.object({
  source: z.string().min(1),
  revision: z.string().nullable(),
  digest: z.string(),
  quantization: z.literal("nf4").optional(),
});

export type BaseReference = z.output<typeof reference>;

export async function readBaseReference(folder: string): Promise<BaseReference> {
  const path = join(folder, BASE_FILE);
  const { data, error } = reference.safeParse(await readJson(path));
  if (data) return data;
  const [issue] = error.issues;
  throw new InputError(`${path} can't be used. ${issue?.path.join(".")}: ${issue?.message}.`);
}

/** Where a run or a learner keeps a checkpoint that it depends on. store/ownership/kept-models.ts writes it. */
export function keptFolder(root: string, digest = ""): string {
  return join(root, ".gainchain", "models", digest);
}

/** The folders in GAINCHAIN_BASE. */
export function userBaseCopies(): string[] {
  const folders = (process.env.GAINCHAIN_BASE ?? "").split(delimiter).filter(Boolean);
  return folders.map((folder) => resolveFrom(".", folder));
}

/** A local base is identified by its digest, so any copy will do: a run's, a kept one, or one in GAINCHAIN_BASE. */
export async function findBase(
  { source, revision, digest }: PinnedBase,
  { adapter, known, weights }: { adapter: string; known: PinnedBase | undefined; weights: boolean },
  job: Job,
): Promise<Located> {
  if (revision && !isAbsolute(source)) return locateFiles(source, job, { weights, revision });
  const kept = ancestorsOf(resolve(adapter)).map((root) => keptFolder(root, digest));
  const places = uniq([
    ...(known?.digest === digest ? [known.source] : []),
    ...[source].filter(isAbsolute),
    ...kept.filter((folder) => existsSync(folder)),
    ...userBaseCopies(),
  ]);
  for (const place of places) {
    const copy = await locateFiles(place, job, { weights }).catch(ifBadInput);
    if (copy?.digest === digest) return copy;
  }
  const faults = places.map((place) =>
    existsSync(place) ? `${place} holds other files than it was trained on` : `there is no folder ${place}`,
  );
  throw new InputError(
    `${adapter} holds only its changes to the model ${source}, and ${faults.join(", and ") || "that isn't on the Hub"}. ` +
      "Put that model back, or set GAINCHAIN_BASE to the folder of an unchanged copy.",
  );
}

/** What an engine needs besides a checkpoint's folder. `origin` is the model that a run knows it to come from. */
export async function loadingOf(
  folder: string,
  job: Job,
  origin?: PinnedBase & { base?: PinnedBase } & Pick<Loading, "quantization">,
): Promise<Loading> {
  const isExact = isExactState(folder);
  if (!isExact && !isAdapter(folder)) return { quantization: origin?.quantization };
  if (isExact && existsSync(join(folder, BASE_FOLDER)))
    return { base: join(folder, BASE_FOLDER), changes: folder, quantization: origin?.quantization };
  const pinned = await readBaseReference(folder);
  const base = await findBase(pinned, { adapter: folder, known: origin?.base ?? origin, weights: true }, job);
  const quantization = pinned.quantization ?? origin?.quantization;
  if (isExact) return { base: base.folder, changes: folder, quantization };
  return { base: base.folder, ...(isExactState(base.folder) && (await loadingOf(base.folder, job))), quantization };
}
