// Finds a model's tensors in a checkpoint's files, by the rules of transformers' loader.

import { join } from "node:path";
import { InputError } from "../../support/errors.js";
import { checkpointFiles } from "../checkpoint/files.js";
import { type Architecture, EMBEDDING, HEAD, readArchitecture, shapesOf } from "./architecture.js";
import { openSafetensors, type StoredTensor } from "./safetensors.js";

const PREFIX = "model.";

export interface Weights {
  /** Its `tied` says whether the head is the embedding, which the config's flag alone doesn't settle. */
  architecture: Architecture;
  /** All that the checkpoint stores, under the model's names. */
  stored: Map<string, StoredTensor>;
}

export async function storedTensors(folder: string): Promise<Map<string, StoredTensor>> {
  const files = (await checkpointFiles(folder)).filter((file) => file.endsWith(".safetensors"));
  const shards = await Promise.all(files.map((file) => openSafetensors(join(folder, file))));
  return new Map(shards.flatMap((shard) => [...shard]));
}

/** transformers uses a stored head that differs from the embedding, even where the config ties the two. */
export async function hasOwnHead(stored: Map<string, StoredTensor>): Promise<boolean> {
  const head = stored.get(HEAD);
  const embedding = stored.get(EMBEDDING);
  if (!head || !embedding) return false;
  const values = await head.read();
  return (await embedding.read()).some((value, index) => value !== values[index]);
}

/** A checkpoint that was saved from the inner model, or from a wrapper, has one prefix less or more. */
function modelName(storedName: string, known: Map<string, unknown>): string {
  const unwrapped = storedName.startsWith(PREFIX) ? storedName.slice(PREFIX.length) : storedName;
  return [unwrapped, PREFIX + storedName].find((name) => known.has(name)) ?? storedName;
}

/** Throws if the checkpoint lacks a tensor that the model needs. */
export async function openWeights(folder: string): Promise<Weights> {
  const configured = await readArchitecture(folder);
  const known = shapesOf({ ...configured, tied: false });
  const stored = new Map([...(await storedTensors(folder))].map(([name, tensor]) => [modelName(name, known), tensor]));
  const head = stored.get(HEAD);
  if (configured.tied && head && !stored.has(EMBEDDING)) {
    stored.delete(HEAD);
    stored.set(EMBEDDING, head);
  }
  const architecture = { ...configured, tied: configured.tied && !(await hasOwnHead(stored)) };
  for (const [name, shape] of shapesOf(architecture)) {
    if (stored.get(name)?.shape.join() !== shape.join())
      throw new InputError(`${folder} has no tensor ${name} of the shape its config.json calls for.`);
  }
  return { architecture, stored };
}
