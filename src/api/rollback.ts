// Sends RUN/latest, and with it every server that follows the run, back to an earlier state.

import type { Recipe } from "../recipe/schema.js";
import { pointLatest } from "../store/run/deployed/latest.js";
import { BASE_STATE, stateName, untilRollback, writeRollback } from "../store/run/deployed/rollback.js";
import { type FinishedPhase, finishedPhases, isAccepted, namesOf, requireRunRecord } from "../store/run/records.js";
import { RunFolder } from "../store/run/run-folder.js";
import { InputError } from "../support/errors.js";
import { type Events, eventsOf, type JobOptions } from "../support/job.js";
import { resolveFrom } from "../support/places.js";
import { briefly, shown } from "../support/words.js";
import { sourceOfChain } from "./deploy/source.js";

export interface RollbackOptions extends JobOptions {
  /** An accepted phase, or `base`. By default the accepted one before that which is the latest now. */
  phase?: string | undefined;
  /** Ends the rollback, so that the newest accepted state is the latest again. */
  release?: boolean | undefined;
}

export interface RolledBack {
  /** The state that is now the latest. */
  phase: string;
  /** The accepted phases after it. */
  passedOver: string[];
}

/** Undefined for the base model. */
async function wantedPhase(run: RunFolder, finished: FinishedPhase[], name: string | undefined) {
  if (name === undefined) {
    const deployed = (await untilRollback(run, finished)).filter(isAccepted);
    if (deployed.length === 0) throw new InputError(`${run.root} is at its base model, and has no earlier state.`);
    return deployed.at(-2);
  }
  const phase = finished.find(({ planned }) => planned.name === name);
  if (phase ? isAccepted(phase) : name === BASE_STATE) return phase;
  const fault = phase ? `${name} was refused, so it has no state` : `${run.root} has no finished phase ${shown(name)}`;
  const choices = [...namesOf(finished.filter(isAccepted)).reverse(), BASE_STATE];
  throw new InputError(`${fault}. You can go back to ${briefly(choices)}.`);
}

/** Works while the run does. The run goes on from its newest state, and none of its phases is changed. */
export function rollback(folder: string, options: RollbackOptions = {}): Events<RolledBack> {
  return eventsOf(options, async (job) => {
    if (options.release && options.phase !== undefined) throw new InputError("Give --phase or --release, not both.");
    const run = new RunFolder(resolveFrom(".", folder));
    const { recipe, plan, given } = await requireRunRecord<Recipe>(run);
    if (!plan || given) throw new InputError(`${run.root} has trained no phase, so it has no state to go back to.`);
    const finished = await finishedPhases(run, plan);
    const wanted = options.release ? finished.findLast(isAccepted) : await wantedPhase(run, finished, options.phase);
    const chain = finished.slice(0, wanted ? finished.indexOf(wanted) + 1 : 0);
    // A state that is pruned or damaged is refused here, and not by a server that nobody watches.
    if (!options.release) await sourceOfChain({ run, recipe, plan }, chain, job);
    await writeRollback(run, options.release ? undefined : { id: wanted?.record.id ?? null });
    await pointLatest(run, chain, job);
    const passedOver = namesOf(finished.slice(chain.length).filter(isAccepted));
    return { phase: stateName(chain), passedOver };
  });
}
