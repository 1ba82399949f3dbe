// The earlier state that a user has sent a run back to. It is in no ledger, since it is written while the run works.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../../support/errors.js";
import { readChecksummed, writeChecksummed } from "../../../support/files/checksummed.js";
import { remove, sync } from "../../../support/files/durable.js";
import { LEDGER_FOLDER } from "../../ownership/file-lists.js";
import type { FinishedPhase } from "../records.js";
import type { RunFolder } from "../run-folder.js";

export const BASE_STATE = "base";

interface Rollback {
  /** The id of the phase's training, or null for the base model. */
  id: string | null;
}

function pathOf({ root }: RunFolder): string {
  return join(root, LEDGER_FOLDER, "rollback.json");
}

/** Throws if it is damaged, since to pass over it would deploy the state that the user left. */
export function readRollback(run: RunFolder): Promise<Rollback | undefined> {
  const path = pathOf(run);
  return readChecksummed<Rollback>(path, () => {
    throw new InputError(`${path} is damaged. Run "gainchain rollback ${run.root}" with --phase NAME or --release.`);
  });
}

export async function writeRollback(run: RunFolder, rollback: Rollback | undefined): Promise<void> {
  if (rollback) return writeChecksummed(pathOf(run), rollback);
  if (!existsSync(pathOf(run))) return;
  await remove(pathOf(run));
  await sync(join(run.root, LEDGER_FOLDER));
}

/** The chain as far as the state that the run was rolled back to. A rollback to a phase that is gone has lapsed. */
export async function untilRollback(run: RunFolder, chain: FinishedPhase[]): Promise<FinishedPhase[]> {
  const rollback = await readRollback(run);
  if (rollback?.id === null) return [];
  const place = chain.findIndex(({ record }) => record.id === rollback?.id);
  return place < 0 ? chain : chain.slice(0, place + 1);
}

export function stateName(chain: FinishedPhase[]): string {
  return chain.at(-1)?.planned.name ?? BASE_STATE;
}
