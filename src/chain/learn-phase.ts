// A phase's state: found in the run folder, or else trained.

import { isTrained, type PlannedPhase, type TrainedPhase, type Training, trainingsOf, trialsOf } from "../core/plan.js";
import { type State, stateOfModel } from "../core/state.js";
import type { PhaseStates } from "../evaluate/context.js";
import { answerOnline } from "../evaluate/online.js";
import { evaluateWithin } from "../evaluate/within.js";
import { finishedRecord, type PhaseRecord } from "../store/run/records.js";
import { withdrawResults } from "../store/run/results.js";
import { recordTraining, stateOfRecord, tidyTraining } from "../store/run/training.js";
import { GainchainError } from "../support/errors.js";
import { findDamage } from "../support/files/hash.js";
import type { Context } from "./context.js";
import { trainSelecting } from "./select.js";
import { handOver, type TrainingWork, train } from "./train.js";
import type { WholeCheckpoints } from "./whole-checkpoints.js";

async function finishedOrTrained(
  phase: TrainedPhase,
  work: TrainingWork,
  wholes: WholeCheckpoints,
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
  await wholes.makeRoom();
  const trained = training.selection
    ? await trainSelecting(work, training.selection, context)
    : await context.session.supervise(`training ${label}`, async () =>
        handOver(await train({ ...work, handsOverAtOnce: true }, context), work, context),
      );
  await recordTraining(folder, trained);
  return trained;
}

async function stateAfter(
  phase: TrainedPhase,
  work: TrainingWork,
  wholes: WholeCheckpoints,
  context: Context,
): Promise<Pick<PhaseStates, "state" | "steps" | "chosen">> {
  const trials = trialsOf(work.training);
  const record = await finishedOrTrained(phase, work, wholes, context);
  await tidyTraining(work.folder, record, trials.length);
  await wholes.add(phase, work, record);
  const chosen = trials.length > 1 ? trials[record.decision?.trial ?? 0] : undefined;
  return { state: stateOfRecord(work, record), steps: record.steps, chosen };
}

export async function learnPhase(
  phase: PlannedPhase,
  { parent, base, wholes }: { parent: State; base: State; wholes: WholeCheckpoints },
  context: Context,
): Promise<Pick<PhaseStates, "state" | "steps" | "chosen" | "reset">> {
  const { name } = phase;
  if (!isTrained(phase))
    return { state: stateOfModel(phase.checkpoint, name, context.job), steps: 0, reset: undefined };

  const observersOf = (training: Training) =>
    [answerOnline, evaluateWithin].map((of) => of({ ...phase, training }, context));
  const chained = { label: name, training: phase.training, folder: context.folder.training(name), parent, observersOf };
  const learned = await stateAfter(phase, chained, wholes, context);

  const reset = async (): Promise<State> => {
    const [alone] = trainingsOf(phase).filter((own) => own.reset);
    if (!alone) return learned.state;
    const [label, folder] = [`${name} (reset)`, context.folder.training(name, true)];
    return (
      await stateAfter(
        phase,
        { label, training: alone.training, folder, parent: base, observersOf: () => [] },
        wholes,
        context,
      )
    ).state;
  };
  return { ...learned, reset: phase.reset ? reset : undefined };
}
