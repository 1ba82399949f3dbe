// One phase's state and its controls, on all the rows that the report needs.

import { isTrained, type PlannedPhase } from "../core/plan.js";
import type { State } from "../core/state.js";
import type { CaseSet } from "../core/task.js";
import { writeResults } from "../store/results.js";
import type { EvaluationContext } from "./context.js";
import { CONTROL_RULES, type PhaseStates } from "./controls.js";
import type { Evaluator } from "./evaluator.js";
import { measureLossByPosition } from "./measure-position-loss.js";
import { onlineSets, predictionsOnline } from "./online.js";
import { respondentOf } from "./stored-answers.js";
import { predictionsWithin } from "./within.js";

function heldOutOf(periods: string[]): CaseSet[] {
  return periods.map((period) => ({ period, kind: "eval" }));
}

/** All that is prepared of the periods that `phase` answers without having seen them. */
function unseenBy(phase: PlannedPhase, { task, plan }: EvaluationContext): CaseSet[] {
  return task.protocol
    .unseen(phase, plan)
    .flatMap((period) => (["eval", "forward"] as const).map((kind) => ({ period, kind })))
    .filter((set) => task.summary(set));
}

/** Asks the stateless model all that any phase will need of it, so that it is loaded once. */
export async function evaluateStateless(stateless: State, evaluator: Evaluator): Promise<void> {
  const { context } = evaluator;
  const { evalSets, phases } = context.plan;
  await evaluator.predict("stateless", respondentOf(stateless, context), [
    ...heldOutOf(evalSets),
    ...phases.flatMap((phase) => unseenBy(phase, context)),
    ...phases.filter(isTrained).flatMap(onlineSets),
  ]);
}

/** Writes the phase's results, and says whether they are new. */
export async function evaluatePhase(states: PhaseStates, evaluator: Evaluator): Promise<boolean> {
  const { context } = evaluator;
  const { folder, plan, task } = context;
  const { phase, state } = states;
  const [heldOut, unseen] = [heldOutOf(plan.evalSets), unseenBy(phase, context)];

  const ours = respondentOf(state, context);
  // The verdict's rows first, so that their cost counts as that of using the chain.
  await evaluator.predict("stateful", ours, [...heldOutOf(task.protocol.judged(phase, plan)), ...unseen], "answering");
  const walkForward = [await evaluator.predict("stateful", ours, unseen, "answering")];
  const predictions = [await evaluator.predict("stateful", ours, heldOut)];
  evaluator.note(...(await measureLossByPosition(phase, state, context)));

  for (const [control, { walksForward, respondent }] of CONTROL_RULES) {
    const theirs = await respondent(states, context);
    if (!theirs) continue;
    if (walksForward) walkForward.push(await evaluator.predict(control, theirs, unseen));
    predictions.push(await evaluator.predict(control, theirs, heldOut));
  }

  const within = isTrained(phase) ? await predictionsWithin(phase, states, evaluator) : [];
  const online = isTrained(phase) ? await predictionsOnline(phase, states.stateless, evaluator) : [];
  const rows = { predictions: predictions.flat(), walkForward: walkForward.flat(), online, within };
  return writeResults(folder, phase.name, rows, evaluator.takeCosts());
}
