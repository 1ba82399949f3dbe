// Takes a plan from wherever its folder stands to the end. Every part first looks for its own result.

import { isEmpty, memoryText } from "../core/memory.js";
import { type PlannedModel, type PlannedPhase, type Training, trainingsOf } from "../core/plan.js";
import { Evaluator } from "../evaluate/evaluator.js";
import { measureLossByPosition } from "../evaluate/measure-position-loss.js";
import { answerOnline, onlineSets, predictionsOnline } from "../evaluate/online.js";
import { evaluateWithin, predictionsWithin } from "../evaluate/within.js";
import { folderOf } from "../hub/models.js";
import type { Gain } from "../report/gain.js";
import { reportRun } from "../report/report.js";
import { withdrawResults } from "../report/write.js";
import { checkDisk, prune } from "../store/disk.js";
import { finishedRecord, type PhaseRecord } from "../store/records.js";
import { remove, writeIfChanged } from "../support/durable.js";
import { GainchainError } from "../support/errors.js";
import { findDamage } from "../support/hash.js";
import { type Job, throwIfStopped } from "../support/job.js";
import type { Context, State } from "./context.js";
import { type Assignment, stateOf, trainPhase } from "./train-phase.js";

function outside(model: PlannedModel, label: string, job: Job): State {
  let folder: Promise<string> | undefined;
  return {
    label,
    digest: model.digest,
    ttt: model.ttt,
    memory: {},
    locate: () => (folder ??= folderOf(model, job, true)),
  };
}

async function ensureTrained(phase: PlannedPhase, assignment: Assignment, context: Context): Promise<PhaseRecord> {
  const { label, training, folder, parent } = assignment;
  let damage: string | undefined;
  const record = await finishedRecord(folder, training, () => {
    damage = `${folder.record} is damaged`;
  });
  if (record && !record.pruned) damage = await findDamage(folder.root, record.sha256, context.job);
  if (record && !damage) {
    // A crash may have come between finishing and tidying up.
    for (const left of [folder.states, ...(record.pruned ? [folder.model] : [])]) await remove(left);
    return record;
  }
  if (!parent.locate) {
    throw new GainchainError(
      `${damage ?? `${label} is still to be trained`}, but the checkpoint it starts from, that of ${parent.label}, ` +
        "was pruned (checkpoints.keep). Restore it from a backup, or run the chain again in a new folder.",
    );
  }
  if (damage) context.job.emit({ type: "warning", message: `${damage}. Rebuilding the checkpoint of ${label}.` });
  if (damage) await withdrawResults(context.folder, [phase.name]);
  return context.session.supervise(`training ${label}`, () => trainPhase(assignment, context));
}

async function reach(
  phase: PlannedPhase,
  assignment: Assignment,
  context: Context,
): Promise<{ state: State; steps: number }> {
  const record = await ensureTrained(phase, assignment, context);
  if (!isEmpty(record.memory)) await writeIfChanged(assignment.folder.memory, memoryText(record.memory));
  return { state: stateOf(assignment, record), steps: record.steps };
}

export async function execute(context: Context): Promise<Gain> {
  const { folder, plan, recipe, job } = context;
  await checkDisk(context);
  const base = outside(plan.model, "the base model", job);
  const baseline = outside(plan.baseline, "the stateless model", job);
  const evaluator = new Evaluator(context);
  const { heldOut } = evaluator;
  // All at once, so that it is loaded once.
  await evaluator.predict("stateless", baseline, [
    ...heldOut,
    ...plan.phases.flatMap((own) => evaluator.unseenBy(own)),
    ...plan.phases.flatMap((own) => (own.method === "external" ? [] : onlineSets(own))),
  ]);
  let parent = base;
  let gain: Gain | undefined;

  for (const [position, phase] of plan.phases.entries()) {
    throwIfStopped(job);
    const assign = (training: Training, reset: boolean): Assignment => ({
      label: reset ? `${phase.name} (reset)` : phase.name,
      training,
      folder: folder.training(phase.name, reset),
      parent: reset ? base : parent,
    });
    const { state, steps } =
      phase.method === "external"
        ? { state: outside(phase.checkpoint, phase.name, job), steps: 0 }
        : await reach(
            phase,
            {
              ...assign(phase.training, false),
              observers: [answerOnline(phase, context), evaluateWithin(phase, context)],
            },
            context,
          );
    await evaluator.predict("stateful", state, evaluator.learnedBy(phase), "answering");
    const unseen = evaluator.unseenBy(phase);
    const walkForward = [
      await evaluator.predict("stateful", state, unseen, "answering"),
      await evaluator.predict("stateless", baseline, unseen),
    ];
    const arms = [
      await evaluator.predict("stateful", state, heldOut),
      await evaluator.predict("stateless", baseline, heldOut),
    ];
    if (state.ttt && recipe.evaluate.fastWeights)
      arms.push(await evaluator.predict("fast-weights-off", state, heldOut));
    evaluator.note(...(await measureLossByPosition(phase, state, context)));
    if (phase.method !== "external" && phase.reset) {
      const own = trainingsOf(phase).find(({ reset }) => reset);
      const alone = own ? (await reach(phase, assign(own.training, true), context)).state : state;
      arms.push(await evaluator.predict("reset", alone, heldOut));
    }
    const within =
      phase.method === "external" ? [] : await predictionsWithin(phase, { parent, state, steps }, evaluator, context);
    const online = phase.method === "external" ? [] : await predictionsOnline(phase, baseline, evaluator, context);
    const isNew = await evaluator.write(phase, {
      predictions: arms.flat(),
      walkForward: walkForward.flat(),
      online,
      within,
    });
    await prune(position + 1, context);
    if (!gain || isNew || position === plan.phases.length - 1) gain = await reportRun(folder, job);
    for (const own of gain.phases.filter(({ name }) => name === phase.name)) job.emit({ type: "phase", gain: own });
    parent = state;
  }
  return gain ?? reportRun(folder, job);
}
