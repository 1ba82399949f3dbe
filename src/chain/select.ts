// A phase that decides something: it chooses among candidates, blends, hands over, and then passes its gate.

import { difference, uniqBy } from "es-toolkit";
import type { UsedResult } from "../core/learner.js";
import type { Selection, Trial } from "../core/plan.js";
import type { State } from "../core/state.js";
import { NotFiniteError } from "../engines/contract.js";
import { learnerPredictor, transientState, validate } from "../evaluate/during-training.js";
import { momentAt } from "../evaluate/schedule.js";
import { predictorOf } from "../evaluate/stored-answers.js";
import { bestOf, type Field, isHopeless, meritOf, overallMerit, type Validated } from "../gain/selection.js";
import type { Decision, PhaseRecord } from "../store/run/records.js";
import { restartStepLog } from "../store/run/step-log.js";
import {
  readTrialLog,
  removeStates,
  stateOfRecord,
  type TrialLog,
  type TrialResult,
  writeTrialLog,
} from "../store/run/training.js";
import { at } from "../support/lists.js";
import { settingsText } from "../support/words.js";
import type { Context } from "./context.js";
import { openGate } from "./gate.js";
import { checksOf, handOver, recordOf, type TrainingWork, train } from "./train.js";

interface Winner {
  /** The index of its trial. */
  trial: number;
  chosen: Record<string, unknown>;
  blend: number;
  /** Null where it had no rival, and so hasn't been trained yet. */
  merit: number | null;
}

/** A single trial goes by the phase's name, and stores its answers as the phase's. */
function workOfTrial(work: TrainingWork, { trials }: Selection, index: number): TrainingWork {
  const { training } = at(trials, index);
  if (trials.length === 1) return { ...work, training };
  const label = `${work.label} (candidate ${index + 1} of ${trials.length})`;
  const observed = work.observed && { ...work.observed, training };
  return { ...work, label, training, observed, folder: work.folder.trial(index, trials.length) };
}

function leaderOf({ trials }: Selection, results: TrialResult[]): Winner | undefined {
  return bestOf(
    results.flatMap(({ merits }, trial) =>
      at(trials, trial).candidates.map((candidate, index) => ({ ...candidate, trial, merit: merits[index] ?? null })),
    ),
  );
}

/** Trains once, and validates each of the trial's blends. */
async function runTrial(
  work: TrainingWork,
  { candidates }: Trial,
  { periods, field, used }: { periods: string[]; field: Field; used: TrialLog["used"] },
  context: Context,
): Promise<TrialResult> {
  const plannedSteps = work.training.identity.schedule.steps;
  const isDropped: TrainingWork["isDropped"] = (steps) => isHopeless(checksOf(steps), plannedSteps, field);
  const { learner, steps, rewind } = await train({ ...work, isDropped, isJudged: true }, context);
  if (isDropped(steps)) return { outcome: "dropped", step: null, merits: [] };
  const step = learner.snapshot.steps.length;
  const merits: number[] = [];
  for (const [index, { blend }] of candidates.entries()) {
    if (index > 0 && !(await rewind())) throw new Error(`The state that ${work.label} has just saved is gone.`);
    await learner.blend(blend);
    const state = transientState(work.label, work.training, momentAt(step, blend));
    const validated = await validate(learnerPredictor(state, learner, context), periods, field.by, context);
    merits.push(overallMerit(validated, field.by));
    used.push(...validated.used);
  }
  return { outcome: steps.length < plannedSteps ? "stopped early" : "finished", step, merits };
}

/** Runs the trials that `log` lacks. Undefined if every candidate diverged or was far worse than `incoming`. */
async function choose(
  work: TrainingWork,
  selection: Selection,
  { log, incoming }: { log: TrialLog; incoming: Validated },
  context: Context,
): Promise<Winner | undefined> {
  const { trials, by, earlier } = selection;
  const { session, job } = context;
  const periods = [...earlier, work.training.period];
  for (const [index, trial] of trials.entries()) {
    const trialWork = workOfTrial(work, selection, index);
    if (index >= log.trials.length) {
      const lead = (leaderOf(selection, log.trials)?.merit ?? -Infinity) - overallMerit(incoming, by);
      const field = { by, incoming: meritOf(incoming.current, by), lead };
      const settings = trial.candidates.map(({ chosen }) => settingsText(chosen));
      job.emit({ type: "info", message: `Trying ${settings.join(", then ")}` });
      const result = await session
        .supervise(`training ${trialWork.label}`, () =>
          runTrial(trialWork, trial, { periods, field, used: log.used }, context),
        )
        .catch((error): TrialResult => {
          if (!(error instanceof NotFiniteError)) throw error;
          return { outcome: "diverged", step: null, merits: [] };
        });
      if (result.step === null) {
        const fate = result.outcome === "dropped" ? "was dropped" : "diverged";
        job.emit({ type: "info", message: `${trialWork.label} ${fate}` });
      }
      log.trials.push(result);
      await writeTrialLog(work.folder, log);
    }
    const leader = leaderOf(selection, log.trials)?.trial;
    for (const loser of log.trials.keys())
      if (loser !== leader) await removeStates(work.folder.trial(loser, trials.length));
  }
  return leaderOf(selection, log.trials);
}

/** Restores or trains the winner, and writes its checkpoint into the phase's folder. */
async function handOverWinner(
  work: TrainingWork,
  selection: Selection,
  winner: Winner,
  context: Context,
): Promise<PhaseRecord> {
  const trained = await train(
    { ...workOfTrial(work, selection, winner.trial), wasTried: winner.merit !== null },
    context,
  );
  await restartStepLog(work.folder, trained.steps);
  await trained.learner.blend(winner.blend);
  return handOver(trained, work, context);
}

/** The record of a phase that hands on its incoming state. */
export function refuse(
  { label, training, parent }: TrainingWork,
  reason: string,
  { job }: Context,
  decision: Omit<Decision, "refusal"> = { chosen: null, trial: null },
): PhaseRecord {
  const refusal = `${label} was refused: ${reason}. The state before it goes on.`;
  job.emit({ type: "warning", message: refusal });
  const unchanged = { digest: null, sha256: {}, conversion: null, memory: parent.memory, shortfall: null };
  return { ...recordOf(training, unchanged, training.rows, 0), decision: { ...decision, refusal } };
}

export async function trainSelecting(
  work: TrainingWork,
  planned: Selection,
  base: State,
  context: Context,
): Promise<PhaseRecord> {
  const { label, training, parent, folder, unlearned = [] } = work;
  const { session, job } = context;
  // A refused period's validation rows may be as wrong as its training rows.
  const selection = { ...planned, earlier: difference(planned.earlier, unlearned) };
  const periods = [...selection.earlier, training.period];
  const candidates = selection.trials.flatMap((trial) => trial.candidates);
  const log = await readTrialLog(folder, training.id);

  const incoming =
    candidates.length > 1 ? await validate(predictorOf(parent, context), periods, selection.by, context) : undefined;
  const usedByGate: UsedResult[] = [];
  const gate = await openGate(training, selection, { parent, base, used: usedByGate }, context);
  const decides = Boolean(incoming ?? gate);
  const winner = incoming
    ? await choose(work, selection, { log, incoming }, context)
    : { ...at(candidates, 0), trial: 0, merit: null };
  const chosen = winner && Object.keys(winner.chosen).length > 0 ? winner.chosen : null;
  if (chosen) job.emit({ type: "info", message: `${label} takes ${settingsText(chosen)}` });

  /** The record, or why the gate refuses it. */
  async function passGate(winner: Winner): Promise<PhaseRecord | string> {
    const record = await session.supervise(`training ${label}`, () =>
      handOverWinner({ ...work, isJudged: decides }, selection, winner, context),
    );
    // The saved checkpoint is judged, since it is what the next phase would get.
    return (await gate?.(stateOfRecord(work, record))) ?? record;
  }
  const outcome = winner
    ? await passGate(winner).catch((error) => {
        if (!decides || !(error instanceof NotFiniteError)) throw error;
        // The first sentence, without the name before it or the advice after it.
        return `it diverged (${error.message.replace(`${label}, `, "").replace(/\.(\s.*)?$/s, "")})`;
      })
    : "every candidate diverged, or was far worse than its incoming state";

  const used = uniqBy([...(incoming?.used ?? []), ...log.used, ...usedByGate], ({ key }) => key);
  await writeTrialLog(folder, { ...log, used });
  const probes = selection.probes?.map(({ name }) => name) ?? [];
  const decision = { chosen, trial: winner?.trial ?? null, ...(probes.length > 0 && { probes }) };
  if (typeof outcome === "string") return refuse(work, outcome, context, decision);
  return { ...outcome, decision: { ...decision, refusal: null } };
}
