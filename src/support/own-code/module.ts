import { InputError, ifMissing } from "../errors.js";
import { hashBytes } from "../hash.js";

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
