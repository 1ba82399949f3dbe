// A chain's exact state: a base, and the float32 changes that phases have made to it. The kernel's changes.py has the tensors.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { readJson } from "../../support/files/text-files.js";

/** Lists the files of changes, oldest first. */
export const CHANGES_FILE = "changes.json";
/** Holds the base, where that is one of the run's own checkpoints, which pruning may delete. */
export const BASE_FOLDER = "base";

// They become paths that we write to, so none may leave the folder.
const index = z.object({ files: z.array(z.string().regex(/^changes\/\d+\.safetensors$/)).min(1) });

export function isExactState(folder: string): boolean {
  return existsSync(join(folder, CHANGES_FILE)) && existsSync(join(folder, "changes"));
}

export async function changeFiles(folder: string): Promise<string[]> {
  const path = join(folder, CHANGES_FILE);
  const { data } = index.safeParse(await readJson(path));
  if (!data) throw new InputError(`${path} must list the .safetensors files in changes/ beside it.`);
  return data.files;
}

export function nextChangeFile(earlier: string[]): string {
  const last = Number(earlier.at(-1)?.match(/\d+/)?.[0] ?? 0);
  return `changes/${String(last + 1).padStart(6, "0")}.safetensors`;
}
