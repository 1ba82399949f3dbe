import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { InputError, ifMissing } from "../../support/errors.js";
import { LEDGER_FOLDER } from "./file-lists.js";
import { Ledger } from "./ledger.js";
import { type OutputKind, RECOGNISERS } from "./recognise.js";

/** A folder for one command's output, which must be new or empty, or hold such output already. */
export async function outputFolder(path: string, kind: OutputKind, output: string): Promise<Ledger> {
  const ledger = new Ledger(path, kind);
  const isEmpty = !existsSync(path) || (await readdir(path).catch(ifMissing))?.length === 0;
  if (isEmpty || (await ledger.files()).length > 0) return ledger;
  throw new InputError(`${path} holds something other than ${output}. Choose another folder with --out.`);
}

/** Answers, and what the runs of a sweep share. No user's file has such a name, so no list holds them. */
const NAMED_BY_HASH = /\/(answers|shared\.cache)\/[0-9a-f]{32}[^/]*$/;
const IN_PASSING = /\/(run|report)\.lock$|\.gainchain\.partial(\/|$)/;

/** The files found under `top`, less gainchain's own: a run may lie in the folder that it reads its data from. */
export async function withoutOutput(top: string, files: string[]): Promise<string[]> {
  const folders = new Set([top]);
  for (const file of files) {
    for (let folder = dirname(file); folder.length > top.length; folder = dirname(folder)) folders.add(folder);
  }
  const own: string[][] = [];
  for (const folder of [...folders].filter((folder) => existsSync(join(folder, LEDGER_FOLDER)))) {
    for (const kind of Object.keys(RECOGNISERS) as OutputKind[]) own.push(await new Ledger(folder, kind).files());
  }
  const written = new Set(own.flat());
  return files.filter(
    (file) => !written.has(file) && !NAMED_BY_HASH.test(file) && !IN_PASSING.test(file.slice(top.length)),
  );
}
