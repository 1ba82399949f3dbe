// Code that a recipe names: a user's method, task or scorer. Never anything that came with a model.
import { pathToFileURL } from "node:url";
import { InputError, ifMissing, messageOf } from "./errors.js";
import { hashBytes } from "./hash.js";

export interface OwnModule {
  path: string;
  /** Of that one file, not of what it imports. */
  sha256: string;
}

export async function findModule(path: string): Promise<OwnModule> {
  const sha256 = await hashBytes(path, { signal: new AbortController().signal }).catch(ifMissing);
  if (!sha256) throw new InputError(`There is no file ${path}.`);
  return { path, sha256 };
}

/** Its default export, which `isSound` must accept. `shape` says what that takes. */
export async function loadModule<Exported>(
  { path, sha256 }: OwnModule,
  shape: string,
  isSound: (exported: Partial<Exported> | undefined) => boolean,
): Promise<Exported> {
  if ((await findModule(path)).sha256 !== sha256)
    throw new InputError(`${path} has changed since this run was planned. Run its recipe again.`);
  // With its hash, since a process imports each address once.
  const loaded = await import(`${pathToFileURL(path).href}?${sha256}`).catch((error) => {
    throw new InputError(`${path} can't be loaded: ${messageOf(error)}`);
  });
  if (!isSound(loaded.default)) throw new InputError(`The default export of ${path} must be ${shape}.`);
  return loaded.default;
}
