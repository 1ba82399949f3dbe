// Models named by a folder or a Hub id: whole checkpoints, and adapters with the base that they apply to.
import { existsSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import { isAdapter, isExport } from "../engines/checkpoint/files.js";
import type { PinnedBase, Quantization } from "../engines/contract.js";
import { InputError, ifBadInput } from "../support/errors.js";
import { digest } from "../support/files/hash.js";
import type { Job } from "../support/job.js";
import { locateAdapter } from "./adapters.js";
import { userBaseCopies } from "./bases.js";
import { locateFiles, modelSource, withoutRevision } from "./locate.js";

export { modelSource, withoutRevision } from "./locate.js";

export interface PinnedModel extends PinnedBase {
  /** The whole checkpoint under an adapter, or under a model that is quantised. `digest` covers it. */
  base?: PinnedBase;
  /** `digest` covers this too, so that results computed at another precision are never reused. */
  quantization?: Quantization;
  /** The original source, if `source` is now the copy that a run or a learner kept. */
  keptFrom?: string;
}

interface LocateOptions {
  weights?: boolean;
  /** The model as an earlier plan pinned it. Its commits are kept. */
  pinned?: PinnedModel | undefined;
  quantization?: Quantization | undefined;
}

/** The whole checkpoint that a chain from this model stores its changes against. */
export function baseOf(model: PinnedModel): PinnedBase {
  const { source, revision, digest } = model.base ?? model;
  return { source, revision, digest };
}

/** A name that is safe to publish, since it holds no path of this machine. */
export function publicName(model: Pick<PinnedModel, "source" | "keptFrom">): string {
  const source = model.keptFrom ?? model.source;
  return isAbsolute(source) ? basename(source) : withoutRevision(source);
}

/** Finds a model's folder. From the Hub it gets the config and tokenizer, and the weights only if asked. */
export async function locateModel(
  source: string,
  job: Job,
  { weights = false, pinned, quantization }: LocateOptions = {},
): Promise<PinnedModel & { folder: string }> {
  if (pinned && isAbsolute(source) && !existsSync(source)) {
    for (const copy of userBaseCopies().filter((folder) => existsSync(folder))) {
      const model = await locateModel(copy, job, { weights, pinned, quantization }).catch(ifBadInput);
      if (model?.digest === pinned.digest) return { ...model, source };
    }
  }
  const files = await locateFiles(source, job, { weights, revision: pinned?.revision });
  const model: PinnedModel & { folder: string } = isAdapter(files.folder)
    ? await locateAdapter(files, pinned?.base, weights, job)
    : files;
  if (!quantization || model.quantization) return model;
  return { ...model, base: baseOf(model), quantization, digest: digest([model.digest, quantization]) };
}

/** The folder of a checkpoint or an export that a user names, with its weights. */
export async function findModel(name: string, job: Job): Promise<string> {
  const source = modelSource(name, ".");
  return isExport(source) ? source : (await locateModel(source, job, { weights: true })).folder;
}

/** The folder of a model that a plan pinned. */
export async function folderOf(model: PinnedModel, job: Job, weights: boolean): Promise<string> {
  const located = await locateModel(model.source, job, { weights, pinned: model, quantization: model.quantization });
  if (located.digest === model.digest) return located.folder;
  const what = isAdapter(located.folder) ? " or its base" : "";
  throw new InputError(
    `${model.source}${what} has changed since this run was planned. Restore it, or run the recipe again.`,
  );
}
