// Keeps a server on its run's latest accepted state.

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Recipe } from "../../recipe/schema.js";
import type { Learners } from "../../serve/learners/learners.js";
import type { Monitor } from "../../serve/monitor.js";
import type { States } from "../../serve/states/states.js";
import { deployedChain } from "../../store/run/deployed/latest.js";
import { readRollback } from "../../store/run/deployed/rollback.js";
import { type FinishedPhase, readRunRecord } from "../../store/run/records.js";
import { RunFolder, SWEEP_FILE } from "../../store/run/run-folder.js";
import { InputError, messageOf } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { type Job, pause, throwIfStopped } from "../../support/job.js";
import { resolveFrom } from "../../support/places.js";
import { type PlannedRun, runOfLatest, type Source, sourceOfChain } from "../deploy/source.js";
import { holdState, type Opening } from "./open-state.js";

/** After each failure in a row, the wait before the next try doubles, within these bounds. */
const RETRY_SECONDS = { first: 30, most: 3600 };
/** A folder that has one of these will never be a run's. */
const NOT_OF_A_RUN = [SWEEP_FILE, "learner.json", "phase.json", "config.json", "adapter_config.json"];

export type MoveEvent = { type: "moved"; state: string };

interface Follower {
  states: States;
  learners: Learners | undefined;
  monitor: Monitor;
  opening: Opening;
  job: Job<MoveEvent>;
}

/** The files' hashes are in it, so that a phase that is rebuilt after damage counts as a new state. */
function idOf(chain: FinishedPhase[]): string {
  const { id, sha256 } = chain.at(-1)?.record ?? {};
  return digest([id, sha256]);
}

async function plannedRun(run: RunFolder): Promise<PlannedRun | undefined> {
  const record = await readRunRecord<Recipe>(run);
  if (record?.given) throw new InputError(`${run.root} only evaluates checkpoints, so it has no states to follow.`);
  return record?.plan ? { run, recipe: record.recipe, plan: record.plan } : undefined;
}

/** The state to begin with, which is the base model until a phase is accepted. Waits for the run to be planned. */
export async function firstSource({ location, settings, job }: Opening, url: string): Promise<Source> {
  const path = resolveFrom(".", location);
  const run = (await runOfLatest(path)) ?? new RunFolder(path);
  for (let looks = 0; ; looks++) {
    const planned = await plannedRun(run);
    if (planned) return sourceOfChain(planned, await deployedChain(run, planned.plan), job);
    if (!existsSync(run.record) && NOT_OF_A_RUN.some((file) => existsSync(join(run.root, file))))
      throw new InputError(`${run.root} isn't a run folder, and only a run can be followed. Leave out --follow.`);
    if (looks === 0)
      job.emit({ type: "info", message: `Waiting for a run to begin in ${run.root}, to serve it at ${url}` });
    await pause(settings.followSeconds, job);
  }
}

async function move(source: Source, { states, learners, monitor, opening, job }: Follower): Promise<void> {
  const next = await holdState(source, states, opening);
  // A phase may hand on just what it was given.
  if (next.state === states.current) next.release();
  else {
    await learners?.moves.stop();
    const previous = learners && (await states.holdCurrent());
    await states.moveTo(next).finally(() => learners?.moves.start(previous));
  }
  monitor.moves.inc({ outcome: "moved" });
  job.emit({ type: "moved", state: next.state.model.state });
}

/** Runs until the job is stopped. A fault of the run or of a state is only a warning. */
export async function follow({ run, chain }: NonNullable<Source["origin"]>, follower: Follower): Promise<void> {
  const { states, monitor, opening, job } = follower;
  let servedId = idOf(chain);
  let failure: { id: string; message: string; waitSeconds: number; retryAt: number } | undefined;
  for (;;) {
    await pause(opening.settings.followSeconds, job);
    let id = "";
    try {
      const planned = await plannedRun(run);
      const latest = planned ? await deployedChain(run, planned.plan) : [];
      // While its first phase is replaced a run has no state, and that is no reason to serve the base model.
      if (!planned || (latest.length === 0 && (await readRollback(run))?.id !== null)) continue;
      id = idOf(latest);
      if (id === failure?.id && Date.now() < failure.retryAt) continue;
      if (id !== servedId) await move(await sourceOfChain(planned, latest, job), follower);
      servedId = id;
      failure = undefined;
    } catch (error) {
      throwIfStopped(job);
      const before = failure?.id === id ? failure : undefined;
      const staying = states.current.model.state;
      const message = `Staying on ${staying}, since the run's latest state can't be served. ${messageOf(error)}`;
      if (message !== before?.message) job.emit({ type: "warning", message });
      if (id) monitor.moves.inc({ outcome: "failed" });
      const waitSeconds = before ? Math.min(2 * before.waitSeconds, RETRY_SECONDS.most) : RETRY_SECONDS.first;
      failure = { id, message, waitSeconds, retryAt: Date.now() + 1000 * waitSeconds };
    }
    monitor.isStuck = failure !== undefined;
  }
}
