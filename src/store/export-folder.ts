// The folder that `export` writes.

import { join } from "node:path";
import { USAGE_FILE } from "../engines/checkpoint/files.js";
import { withFolderAside, writeDurably } from "../support/files/durable.js";
import { jsonText } from "../support/json.js";
import type { Ledger } from "./ownership/ledger.js";
import { outputFolder } from "./ownership/output-folder.js";

export function exportFolder(path: string): Promise<Ledger> {
  return outputFolder(path, "export", "an export");
}

/** The earlier export stays if `fill` fails. `usage` becomes its gainchain.json. */
export function writeExport<Result>(
  ledger: Ledger,
  usage: object | null,
  fill: (aside: string) => Promise<Result>,
): Promise<Result> {
  return ledger.replaceFolder(ledger.root, async (aside) => {
    if (usage) await writeDurably(join(aside, USAGE_FILE), jsonText(usage));
    return fill(aside);
  });
}

/** Lends `work` an empty folder on the export's disk, since the one for temporary files seldom has room for a model. */
export function withRoomBeside(folder: string, work: (room: string) => Promise<void>): Promise<void> {
  return withFolderAside(folder, work, async () => {});
}
