// candidates.json: how each of a phase's trials ended, written as each does.

import type { UsedResult } from "../../core/learner.js";
import { checksummedText, readChecksummed } from "../../support/files/checksummed.js";
import type { TrainingFolder } from "./run-folder.js";

export interface TrialResult {
  outcome: "finished" | "stopped early" | "dropped" | "diverged";
  /** The step whose state was scored. */
  step: number | null;
  /** For each of its candidates: more is better. Null unless it was scored. */
  merits: (number | null)[];
}

export interface TrialLog {
  /** Of the phase's training. */
  id: string;
  trials: TrialResult[];
  /** The stored answers to validation rows that the choice and the gate used. */
  used: UsedResult[];
}

export async function readTrialLog(folder: TrainingFolder, id: string): Promise<TrialLog> {
  const log = await readChecksummed<TrialLog>(folder.trials);
  return log?.id === id ? log : { id, trials: [], used: [] };
}

export async function writeTrialLog(folder: TrainingFolder, log: TrialLog): Promise<void> {
  await folder.ledger.write(folder.trials, checksummedText(log));
}
