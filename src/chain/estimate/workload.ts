// All the answering that a run does from its start, if nothing ends early: the evaluation schedule, and validation.

import { isTrained, type TrainedPhase, type Training, trainingsOf, trialsOf, tttOf } from "../../core/plan.js";
import type { CaseSet } from "../../core/task.js";
import type { StateRole } from "../../evaluate/controls/control.js";
import {
  gateSets,
  momentAt,
  type ScheduleContext,
  scheduleOf,
  statelessSets,
  stepsWithin,
  validationSet,
} from "../../evaluate/schedule.js";

/** One state's answers to one set. A state that exists only during training is timed on the trained one. */
export interface AnswerLoad {
  timedOn: StateRole;
  set: CaseSet;
}

interface TrainingLoad {
  phase: string;
  training: Training;
  reset: boolean;
  /** While it trains, chooses and passes its gate. */
  during: AnswerLoad[];
  /** Its state's evaluation, with the controls that have no training of their own. */
  after: AnswerLoad[];
}

/** Gives the sets that the named state hasn't answered yet. */
type Ask = (timedOn: StateRole, state: string, sets: CaseSet[]) => AnswerLoad[];

const STATELESS = "the stateless model";

function validationLoad(
  training: Training,
  incoming: string,
  outgoing: string,
  ask: Ask,
  context: ScheduleContext,
): AnswerLoad[] {
  const checks = trialsOf(training).flatMap(({ id, validating, period, identity: { schedule } }) =>
    validating
      ? [...stepsWithin(schedule.steps, validating.every), schedule.steps].flatMap((step) =>
          ask("trained", `${id} ${momentAt(step)}`, [validationSet(period, validating.by)]),
        )
      : [],
  );
  if (!training.selection) return checks;
  const { trials, by, earlier, margin } = training.selection;
  const sets = [...earlier, training.period].map((period) => validationSet(period, by));
  const candidates = trials.flatMap(({ training: { id, identity }, candidates }) =>
    candidates.map(({ blend }) => `${id} ${momentAt(identity.schedule.steps, blend)}`),
  );
  const judged = [...(candidates.length > 1 ? candidates : []), ...(margin === null ? [] : [outgoing])];
  const gated = Object.values(gateSets(training.period, training.selection, context)).flat();
  return [
    ...checks,
    ...(judged.length > 0 ? ask("previous", incoming, [...sets, ...gated]) : []),
    ...judged.flatMap((state) => ask("trained", state, sets)),
    ...ask("trained", outgoing, gated),
  ];
}

/** Adds a phase's schedule to the loads of its training and its reset. `names` identifies each of its states. */
function addSchedule(
  phase: TrainedPhase,
  [chained, reset = chained]: TrainingLoad[],
  names: Record<StateRole, string>,
  ask: Ask,
  context: ScheduleContext,
): void {
  // Every trial answers while it trains, and each saved state is asked only once.
  for (const { id, identity } of trialsOf(phase.training)) {
    const outcome = { steps: identity.schedule.steps, hasFastWeights: Boolean(tttOf(phase)) };
    for (const { arm, predicts, sets, purpose } of scheduleOf(phase, outcome, context)) {
      if ("moment" in predicts) chained?.during.push(...ask("trained", `${id} ${predicts.moment}`, sets));
      if (!("state" in predicts)) continue;
      const { state, fastWeights, promptEditor, memory } = predicts;
      const name = fastWeights === false || promptEditor || memory ? `${names[state]} (${arm})` : names[state];
      const passes = purpose === "loss-by-position" ? [name, `${name} (second pass)`] : [name];
      (state === "reset" ? reset : chained)?.after.push(...passes.flatMap((pass) => ask(state, pass, sets)));
    }
  }
}

export function workloadOf(context: ScheduleContext): { stateless: AnswerLoad[]; trainings: TrainingLoad[] } {
  const { plan, task } = context;
  const stored = new Set<string>();
  const ask: Ask = (timedOn, state, sets) =>
    sets.flatMap((set) => {
      const content = task.summary(set)?.content;
      const key = `${state} ${content} ${task.scoring(set).scorer === "loss"}`;
      if (!content || stored.has(key)) return [];
      stored.add(key);
      return { timedOn, set };
    });

  const stateless = ask("stateless", STATELESS, statelessSets(context));
  const base = plan.model.digest === plan.baseline.digest ? STATELESS : "the base model";
  const phases = plan.phases.filter(isTrained);
  const trainings = phases.flatMap((phase, position) => {
    const previous = phases[position - 1]?.name ?? base;
    const resetName = trainingsOf(phase).some(({ reset }) => reset) ? `${phase.name} (reset)` : phase.name;
    const loads = trainingsOf(phase).map(({ training, reset }): TrainingLoad => {
      const during = reset
        ? validationLoad(training, base, resetName, ask, context)
        : validationLoad(training, previous, phase.name, ask, context);
      return { phase: phase.name, training, reset, during, after: [] };
    });
    addSchedule(phase, loads, { stateless: STATELESS, previous, trained: phase.name, reset: resetName }, ask, context);
    return loads;
  });
  return { stateless, trainings };
}
