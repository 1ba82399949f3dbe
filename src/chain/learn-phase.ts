// A phase's state: found in the run folder, or else trained.

import { once, without } from "es-toolkit";
import { isTrained, type PlannedPhase, type TrainedPhase, trainingsOf, trialsOf } from "../core/plan.js";
import { type State, stateOfModel } from "../core/state.js";
import type { PhaseStates } from "../evaluate/evaluator.js";
import { finishedRecord, type PhaseRecord } from "../store/run/records.js";
import { withdrawResults } from "../store/run/results.js";
import { recordTraining, stateOfRecord, tidyTraining } from "../store/run/training.js";
import { GainchainError } from "../support/errors.js";
import { findDamage } from "../support/files/hash.js";
import type { Context } from "./context.js";
import { refuse, trainSelecting } from "./select.js";
import { handOver, type TrainingWork, train } from "./train.js";
import type { WholeCheckpoints } from "./whole-checkpoints.js";

/** What a phase gets from the chain so far. */
interface Incoming {
  parent: State;
  base: State;
  wholes: WholeCheckpoints;
  /** The periods all of whose phases so far were refused. */
  unlearned: string[];
}

async function trainOrRefuse(
  work: TrainingWork,
  { base, unlearned }: Incoming,
  context: Context,
): Promise<PhaseRecord> {
  const { label, training } = work;
  if (training.onlyIndexes && unlearned.includes(training.period))
    return refuse(work, `it would index ${training.period}, which a gate has refused`, context);
  if (training.selection) return trainSelecting(work, training.selection, base, context);
  return context.session.supervise(`training ${label}`, async () =>
    handOver(await train({ ...work, handsOverAtOnce: true }, context), work, context),
  );
}

async function finishedOrTrained(
  phase: TrainedPhase,
  work: TrainingWork,
  incoming: Incoming,
  context: Context,
): Promise<PhaseRecord> {
  const { label, training, folder, parent } = work;
  let damage: string | undefined;
  const record = await finishedRecord(folder, training, () => {
    damage = `${folder.record} is damaged`;
  });
  if (record && !record.pruned) damage = await findDamage(folder.root, record.sha256, context.job);
  if (record && !damage) return record;
  if (!parent.checkpoint.locate) {
    throw new GainchainError(
      `${damage ?? `${label} is still to be trained`}, but the checkpoint it starts from, that of ${parent.label}, ` +
        "was pruned (checkpoints.keep). Restore it from a backup, or run the chain again in a new folder.",
    );
  }
  if (damage) {
    context.job.emit({ type: "warning", message: `${damage}. Rebuilding the checkpoint of ${label}.` });
    await withdrawResults(context.folder, [phase.name], context.job);
  }
  await incoming.wholes.makeRoom();
  const trained = await trainOrRefuse(work, incoming, context);
  await recordTraining(folder, trained);
  return trained;
}

export async function learnPhase(
  phase: PlannedPhase,
  incoming: Incoming,
  context: Context,
): Promise<Omit<PhaseStates, "stateless" | "previous"> & { record?: PhaseRecord }> {
  const { name, period } = phase;
  const { parent, base, wholes } = incoming;
  if (!isTrained(phase)) {
    const trained = stateOfModel(phase.checkpoint, name, context.job);
    return { phase, trained, steps: 0, reset: async () => trained };
  }

  // A phase may try again on the period of one that was refused.
  const unlearned = without(incoming.unlearned, period);
  const learn = async (work: TrainingWork): Promise<PhaseRecord> => {
    const record = await finishedOrTrained(phase, { ...work, unlearned }, incoming, context);
    await tidyTraining(work.folder, record, trialsOf(work.training).length);
    await wholes.add(phase, work, record);
    return record;
  };
  const { folder } = context;
  const chained = { label: name, training: phase.training, folder: folder.training(name), parent, observed: phase };
  const record = await learn(chained);
  const trained = stateOfRecord(chained, record);

  const reset = once(async (): Promise<State> => {
    // A phase that starts from the base model is its own reset.
    const training = trainingsOf(phase).find((planned) => planned.reset)?.training;
    if (!training) return trained;
    const alone = { label: `${name} (reset)`, training, folder: folder.training(name, true), parent: base };
    return stateOfRecord(alone, await learn(alone));
  });
  const trials = trialsOf(phase.training);
  const chosen = trials.length > 1 ? trials[record.decision?.trial ?? 0] : undefined;
  return { phase, chosen, trained, steps: record.steps, reset, record };
}
