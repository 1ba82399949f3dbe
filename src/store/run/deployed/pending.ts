// pending.json: the phases that someone is still to hear of. They are listed before they train, so a kill loses none.

import { checksummedText, readChecksummed } from "../../../support/files/checksummed.js";
import { ASIDE_SUFFIX, remove } from "../../../support/files/durable.js";
import type { RunFolder } from "../run-folder.js";

/** Each is a list of trainings' ids. The user's command itself is never stored. */
export interface Pending {
  /** Those that no finished command has had in its result. */
  unreported: string[];
  /** Those for which the user's command is due, once they are accepted. */
  unannounced: string[];
}

export async function readPending(run: RunFolder): Promise<Pending> {
  return (await readChecksummed<Pending>(run.pending)) ?? { unreported: [], unannounced: [] };
}

export async function writePending(run: RunFolder, pending: Pending): Promise<void> {
  await remove(run.pending + ASIDE_SUFFIX);
  if (pending.unreported.length + pending.unannounced.length === 0) await run.ledger.remove(run.pending);
  else await run.ledger.write(run.pending, checksummedText(pending));
}
