// tracked.json, by which a run that has been moved is still the same run to a tracker.

import { join } from "node:path";
import { checksummedText, readChecksummed } from "../../support/files/checksummed.js";
import type { RunFolder } from "./run-folder.js";

/** Where the run lay when it was first sent to a tracker. */
export async function firstTrackedAt({ root, ledger }: RunFolder): Promise<string> {
  const path = join(root, "tracked.json");
  const stored = await readChecksummed<{ root: string }>(path);
  if (!stored) await ledger.write(path, checksummedText({ root }));
  return stored?.root ?? root;
}
