import { realpath } from "node:fs/promises";
import { dirname } from "node:path";
import { InputError } from "../errors.js";
import { digest } from "../files/hash.js";
import type { Job } from "../job.js";
import type { Code } from "./code.js";
import { hashCode, RunCodeHistory } from "./history.js";
import { filesNamedBy } from "./imports.js";

export interface UserModule {
  path: string;
  /**
   * Changes with the module, and with any local file that it imports. If it imports none, this is the hash of its file.
   */
  sha256: string;
}

export async function readCode(path: string): Promise<Code> {
  const former = await hashCode(path);
  if (!former) throw new InputError(`There is no file ${path}.`);
  const file = await realpath(path);
  const { imports, resources } = await filesNamedBy(file);
  const hashes: (string | undefined)[] = [];
  for (const imported of imports) hashes.push(await hashCode(imported));
  const source = imports.length > 0 ? digest([former, hashes]) : former;
  return { folder: dirname(file), source, former, entries: [file], imports, resources };
}

export function digestOfCode(code: Code, { codeHistory = new RunCodeHistory() }: Job): Promise<string> {
  return codeHistory.digestOf(code);
}

export async function findModule(path: string, job: Job): Promise<UserModule> {
  return { path, sha256: await digestOfCode(await readCode(path), job) };
}
