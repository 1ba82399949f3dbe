// One phase's state and its controls, on all the rows that the report needs.

import { isTrained, type Measure, type PlannedPhase } from "../core/plan.js";
import type { State } from "../core/state.js";
import type { CaseSet } from "../core/task.js";
import type { Prediction } from "../gain/prediction.js";
import { type RankedPrediction, writeResults } from "../store/run/results.js";
import type { EvaluationContext, PhaseStates } from "./context.js";
import type { Predictor } from "./controls/control.js";
import { enabledControls } from "./controls/registry.js";
import type { Evaluator } from "./evaluator.js";
import { heldOutPeriods } from "./matrix.js";
import { measureLossByPosition } from "./measure-position-loss.js";
import { onlineSets, predictionsOnline } from "./online.js";
import { predictorOf } from "./stored-answers.js";
import { validationSet } from "./validation.js";
import { predictionsWithin } from "./within.js";

export function heldOutOf(periods: string[]): CaseSet[] {
  return periods.map((period) => ({ period, kind: "eval" }));
}

/** All that is prepared of the periods that `phase` answers without having seen them. */
export function unseenBy(phase: PlannedPhase, { task, plan }: Pick<EvaluationContext, "task" | "plan">): CaseSet[] {
  return task.protocol
    .unseen(phase, plan)
    .flatMap((period) => (["eval", "forward"] as const).map((kind) => ({ period, kind })))
    .filter((set) => task.summary(set));
}

/** Asks the stateless model all that any phase will need of it, so that it is loaded once. */
export async function evaluateStateless(stateless: State, evaluator: Evaluator): Promise<void> {
  const { context } = evaluator;
  const { evalSets, phases } = context.plan;
  await evaluator.predict("stateless", predictorOf(stateless, context), [
    ...heldOutOf(evalSets),
    ...phases.flatMap((phase) => unseenBy(phase, context)),
    ...phases.filter(isTrained).flatMap(onlineSets),
  ]);
}

/** The chain's last state on all its validation rows, by which a comparison ranks runs. */
async function predictionsToRankBy(ours: Predictor, evaluator: Evaluator): Promise<RankedPrediction[]> {
  const { plan, task } = evaluator.context;
  function by(measure: Measure): Promise<Prediction[]> {
    const sets = plan.timeline.map((period) => validationSet(period, measure)).filter((set) => task.summary(set));
    return evaluator.predict("stateful", ours, sets, "ranking");
  }
  const [scored, losses] = [await by("reward"), await by("loss")];
  const lossOf = new Map(losses.map(({ evalSet, id, loss }) => [`${evalSet} ${id}`, loss]));
  return scored.map((own) => ({ ...own, answerLoss: lossOf.get(`${own.evalSet} ${own.id}`) }));
}

/** Writes the phase's results, and says whether they are new. */
export async function evaluatePhase(states: PhaseStates, evaluator: Evaluator): Promise<boolean> {
  const { context } = evaluator;
  const { folder, plan, recipe, task } = context;
  const { phase, state } = states;
  const heldOut = heldOutOf(heldOutPeriods(phase, plan, recipe.evaluate));
  const unseen = unseenBy(phase, context);

  const ours = predictorOf(state, context);
  // The verdict's rows first, so that their cost counts as that of using the chain.
  await evaluator.predict("stateful", ours, [...heldOutOf(task.protocol.judged(phase, plan)), ...unseen], "answering");
  const walkForward = [await evaluator.predict("stateful", ours, unseen, "answering")];
  const predictions = [await evaluator.predict("stateful", ours, heldOut)];
  evaluator.note(...(await measureLossByPosition(phase, state, context)));

  const controls = enabledControls(recipe.evaluate);
  const order = ["stateless", "trained", "reset", "previous", "custom"];
  const placeOf = ({ predicts }: (typeof controls)[number]) =>
    order.indexOf("state" in predicts ? predicts.state : "custom");
  for (const descriptor of controls.toSorted((a, b) => placeOf(a) - placeOf(b))) {
    const { name: control, answersVerdictRows: walksForward, needs, predicts } = descriptor;
    if (needs.includes("fast weights") && !(state.checkpoint.ttt && recipe.evaluate.fastWeights)) continue;
    let theirs: Predictor | undefined;
    if ("state" in predicts) {
      const asked = predicts.state === "reset" ? await states.reset?.() : { ...states, trained: state }[predicts.state];
      theirs = asked && predictorOf(asked, context, predicts.fastWeights);
    } else theirs = predicts.predictor(phase, context);
    if (!theirs) continue;
    if (walksForward) walkForward.push(await evaluator.predict(control, theirs, unseen));
    predictions.push(await evaluator.predict(control, theirs, heldOut));
  }

  const validation = phase === plan.phases.at(-1) ? await predictionsToRankBy(ours, evaluator) : [];
  const within = isTrained(phase)
    ? await predictionsWithin({ ...phase, training: states.chosen ?? phase.training }, states, evaluator)
    : [];
  const online = isTrained(phase) ? await predictionsOnline(phase, states.stateless, evaluator) : [];
  const rows = { predictions: predictions.flat(), walkForward: walkForward.flat(), online, within, validation };
  return writeResults(folder, phase.name, rows, evaluator.takeCosts());
}
