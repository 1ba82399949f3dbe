// The folder that `export` writes.

import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import {
  COMPANION_FILES,
  DATA_FILE,
  GRAPH_FILE,
  namedTemplateFiles,
  TEMPLATES_FOLDER,
  USAGE_FILE,
} from "../engines/checkpoint-files.js";
import { writeDurably, writeFolder } from "../support/durable.js";
import { InputError, ifMissing } from "../support/errors.js";
import { jsonText } from "../support/json.js";

/** The folder is replaced whole, so it must hold nothing but an earlier export. */
export async function checkHoldsOnlyExport(folder: string): Promise<void> {
  const entries = await readdir(folder).catch(ifMissing);
  const ours = [GRAPH_FILE, DATA_FILE, USAGE_FILE, "config.json", ...COMPANION_FILES];
  const templates = (await readdir(join(folder, TEMPLATES_FOLDER)).catch(ifMissing))?.length;
  if (templates === (await namedTemplateFiles(folder)).length) ours.push(TEMPLATES_FOLDER);
  if (
    entries
      ? entries.length === 0 || (entries.includes(DATA_FILE) && entries.every((name) => ours.includes(name)))
      : !existsSync(folder)
  )
    return;
  throw new InputError(`${folder} holds something other than an export. Choose another folder with --out.`);
}

/** The earlier export stays if `fill` fails. `usage` becomes its gainchain.json. */
export function writeExport<Result>(
  folder: string,
  usage: object | null,
  fill: (aside: string) => Promise<Result>,
): Promise<Result> {
  return writeFolder(folder, async (aside) => {
    if (usage) await writeDurably(join(aside, USAGE_FILE), jsonText(usage));
    return fill(aside);
  });
}
