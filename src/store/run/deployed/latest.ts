// RUN/latest, the link to the latest accepted state. It follows the phases' records, so it can always be made again.

import { existsSync } from "node:fs";
import { lstat, mkdtemp, readlink, rename } from "node:fs/promises";
import { relative } from "node:path";
import pLimit from "p-limit";
import { ownsCheckpoint } from "../../../core/plan.js";
import { codeOf, InputError, ifMissing, messageOf } from "../../../support/errors.js";
import type { Job } from "../../../support/job.js";
import { type FinishedPhase, finishedPhases, isAccepted, type RunRecord } from "../records.js";
import type { RunFolder, TrainingFolder } from "../run-folder.js";
import { hasExactState } from "../whole-checkpoint.js";
import { stateName, untilRollback } from "./rollback.js";

/** How a file system says that it has no symbolic links. */
const NO_LINKS = ["EPERM", "ENOTSUP", "ENOSYS"];

/** A whole checkpoint may be evicted in the background while the chain moves the link. */
const inTurn = pLimit(1);

/** The phase whose checkpoint the chain ends with. Undefined while its weights are the base model's. */
export function checkpointOwner(chain: FinishedPhase[]): FinishedPhase | undefined {
  return chain.findLast(({ planned, record }) => ownsCheckpoint(planned, record));
}

/** The chain as far as its latest state: the last accepted one, unless the run has been rolled back. */
export async function deployedChain(run: RunFolder, plan: RunRecord["plan"]): Promise<FinishedPhase[]> {
  const allowed = await untilRollback(run, await finishedPhases(run, plan));
  return allowed.slice(0, allowed.findLastIndex(isAccepted) + 1);
}

/** The folder of the chain's last accepted state, in the form that most tools can read. */
export function acceptedFolder(run: RunFolder, chain: FinishedPhase[]): string | undefined {
  const owner = checkpointOwner(chain);
  if (!owner) {
    const accepted = chain.findLast(isAccepted);
    return accepted && run.training(accepted.planned.name).root;
  }
  const files = run.training(owner.planned.name);
  return hasExactState(owner.record) && !existsSync(files.wholeRecord) ? files.exact : files.model;
}

/** A copy that follows links, as scp makes, turns the link into a folder. The user may have added to that. */
async function setCopyAside({ latest, ledger }: RunFolder, job: Job): Promise<void> {
  if (!(await lstat(latest).catch(ifMissing))?.isDirectory() || !(await ledger.owns(latest))) return;
  const aside = await mkdtemp(`${latest}-copy-`);
  await rename(latest, aside);
  job.emit({ type: "warning", message: `${latest} had become a folder. That is now ${aside}, which you may delete.` });
}

/** A link that can't be made is no reason to stop a chain. */
async function setLink(run: RunFolder, target: string | undefined, job: Job): Promise<void> {
  await setCopyAside(run, job);
  await run.ledger.link(run.latest, target && relative(run.root, target)).catch((error) => {
    if (!(error instanceof InputError) && !NO_LINKS.includes(codeOf(error) ?? "")) throw error;
    job.emit({ type: "warning", message: `${run.latest} doesn't lead to the latest state. ${messageOf(error)}` });
  });
}

/** Call before anything that the link may lead to is deleted. */
export function pointLatest(run: RunFolder, chain: FinishedPhase[], job: Job): Promise<void> {
  return inTurn(async () => {
    let linked: FinishedPhase[];
    // Another process may roll the run back between the look and the link.
    do {
      linked = await untilRollback(run, chain);
      const isPruned = checkpointOwner(linked)?.record.pruned;
      await setLink(run, isPruned ? undefined : acceptedFolder(run, linked), job);
    } while (linked.length !== (await untilRollback(run, chain)).length);
    if (linked.length === chain.length) return;
    const message = `The run is rolled back to ${stateName(linked)}, which stays the latest state until "gainchain rollback ${run.root} --release".`;
    job.emit({ type: "warning", message });
  });
}

/** Call before a whole checkpoint is deleted. If the link leads there, it moves to the same phase's exact state. */
export function leaveWhole(run: RunFolder, files: TrainingFolder, job: Job): Promise<void> {
  return inTurn(async () => {
    const target = await readlink(run.latest).catch(() => undefined);
    if (target === relative(run.root, files.model)) await setLink(run, files.exact, job);
  });
}
