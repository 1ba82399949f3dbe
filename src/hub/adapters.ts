// An adapter as a model. An adapter saved by PEFT is first completed with its base's config and tokenizer.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, rename, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join } from "node:path";
import {
  ADAPTER_WEIGHTS_FILE,
  BASE_FILE,
  copyCompanions,
  copyFiles,
  GENERATION_FILE,
  isAdapter,
} from "../engines/checkpoint/files.js";
import { readModelConfig } from "../engines/checkpoint/model-config.js";
import { ADAPTER_CONFIG_FILE, MERGE, type PeftAdapter, readPeftConfig } from "../engines/checkpoint/peft-config.js";
import { KEPT_STATE_FILES } from "../engines/checkpoint/state-files.js";
import type { PinnedBase, Quantization } from "../engines/contract.js";
import { InputError } from "../support/errors.js";
import { remove } from "../support/files/durable.js";
import { digest } from "../support/files/hash.js";
import { readJson } from "../support/files/text-files.js";
import type { Job } from "../support/job.js";
import { jsonText } from "../support/json.js";
import { cacheFolder, resolveFrom } from "../support/places.js";
import { count } from "../support/words.js";
import { type BaseReference, findBase, readBaseReference } from "./bases.js";
import { type Located, locateFiles, modelSource, withoutRevision } from "./locate.js";

/**
 * A relative path is resolved from the adapter, as merged phases write it, or else from the working folder, as PEFT
 * does.
 */
export function namedBase(folder: string, { base, revision }: PeftAdapter): string {
  const beside = resolveFrom(folder, base);
  const source = existsSync(beside) ? beside : modelSource(base, ".");
  return revision && !isAbsolute(source) ? `${withoutRevision(source)}@${revision}` : source;
}

async function locateNamedBase(
  adapter: Located,
  config: PeftAdapter,
  { known, weights }: { known: PinnedBase | undefined; weights: boolean },
  job: Job,
): Promise<Located> {
  const source = namedBase(adapter.folder, config);
  const refusal = (fault: string): InputError =>
    new InputError(
      `${adapter.source} is an adapter for ${config.base}, ${fault}. In its ${ADAPTER_CONFIG_FILE}, ` +
        "set base_model_name_or_path to a whole checkpoint's folder, or to a Hub id as OWNER/NAME.",
    );
  if (isAbsolute(source) && !existsSync(source)) throw refusal("but there is no such folder");
  const base = await locateFiles(source, job, { weights, revision: known?.source === source ? known.revision : null });
  if (isAdapter(base.folder)) throw refusal("which is itself an adapter");
  if (Object(await readJson(join(base.folder, "config.json"))).quantization_config)
    throw refusal("which is stored quantised. Use the model that it was made from, with quantization: nf4 in a recipe");
  return base;
}

async function checkEmbedding(adapter: Located, config: PeftAdapter, base: Located, job: Job): Promise<void> {
  if (config.vocabulary === undefined) return;
  const { tied, vocabulary } = await readModelConfig(base.folder, base.source, job);
  if (config.vocabulary !== vocabulary) {
    const sizes = `${count(config.vocabulary)} tokens, where ${base.source} has ${count(vocabulary)}`;
    throw new InputError(`${adapter.source} has a resized vocabulary, of ${sizes}. ${MERGE}`);
  }
  if (config.untied && tied) {
    throw new InputError(
      `${adapter.source} has its own ${config.untied} (modules_to_save), but in ${base.source} the embedding and the head are one tensor. ${MERGE}`,
    );
  }
}

/**
 * Assembles the checkpoint in the cache, to leave the user's folder alone. An adapter's tokenizer wins over its base's.
 */
async function asCheckpoint(adapter: Located, base: Located, reference: BaseReference): Promise<string> {
  const folder = cacheFolder("adapters", digest([adapter, reference]).slice(0, 32));
  if (existsSync(folder)) return folder;
  // Not mkdtemp, whose folder no other user of a shared cache could read.
  const aside = `${folder}-${randomUUID()}`;
  await mkdir(aside, { recursive: true });
  try {
    if (!existsSync(join(adapter.folder, "tokenizer.json"))) await copyCompanions(base.folder, aside);
    await copyFiles(base.folder, aside, ["config.json", GENERATION_FILE, ...KEPT_STATE_FILES]);
    await copyCompanions(adapter.folder, aside, [ADAPTER_CONFIG_FILE]);
    await symlink(join(adapter.folder, ADAPTER_WEIGHTS_FILE), join(aside, ADAPTER_WEIGHTS_FILE));
    await writeFile(join(aside, BASE_FILE), jsonText(reference));
    await rename(aside, folder).catch((error) => {
      // Another process may have been quicker.
      if (!existsSync(folder)) throw error;
    });
  } finally {
    await remove(aside);
  }
  return folder;
}

/** `known` is the adapter's base as an earlier plan pinned it. */
export async function locateAdapter(
  adapter: Located,
  known: PinnedBase | undefined,
  weights: boolean,
  job: Job,
): Promise<Located & { base: PinnedBase; quantization?: Quantization }> {
  const has = (file: string): boolean => existsSync(join(adapter.folder, file));
  // A phase's adapter/ lacks the TTT settings and the state that its model/ has.
  const beside = join(dirname(adapter.folder), "model");
  if (basename(adapter.folder) === "adapter" && has(BASE_FILE) && existsSync(join(beside, BASE_FILE))) {
    const whole = await locateFiles(beside, job, { weights });
    return { ...(await locateAdapter(whole, known, weights, job)), source: adapter.source };
  }

  const config = await readPeftConfig(adapter.folder, adapter.source);
  const pinned = has(BASE_FILE) ? await readBaseReference(adapter.folder) : undefined;
  const located = pinned
    ? await findBase(pinned, { adapter: adapter.source, known, weights }, job)
    : await locateNamedBase(adapter, config, { known, weights }, job);
  await checkEmbedding(adapter, config, located, job);
  const { folder: _, ...base } = located;
  const quantised = pinned?.quantization && { quantization: pinned.quantization };
  const folder =
    pinned && has("config.json") ? adapter.folder : await asCheckpoint(adapter, located, { ...base, ...quantised });
  return { ...adapter, folder, base, ...quantised, digest: digest([adapter.digest, base.digest]) };
}
