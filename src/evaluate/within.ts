// `evaluate.every`: a phase's answers while it trains, on its own period and the next.

import { range } from "es-toolkit";
import type { TrainedPhase } from "../core/plan.js";
import type { State } from "../core/state.js";
import type { CaseSet } from "../core/task.js";
import { relationOf } from "../gain/chain.js";
import type { Prediction } from "../gain/prediction.js";
import type { EvaluationContext, PhaseStates } from "./context.js";
import type { Evaluator } from "./evaluator.js";
import { inPassing, type Observer } from "./observer.js";
import { answering, predictorOf } from "./stored-answers.js";

export function setsWithin({ period: own }: TrainedPhase, { plan }: Pick<EvaluationContext, "plan">): CaseSet[] {
  const first = (relation: string): string[] =>
    plan.evalSets.filter((period) => relationOf(period, own, plan.timeline) === relation).slice(0, 1);
  return [...first("current"), ...first("future")].map((period) => ({ period, kind: "eval" }));
}

/** Not the last, whose answers are those of the saved state. */
export function stepsWithin(last: number, every = Infinity): number[] {
  return range(Math.max(0, Math.ceil(last / every) - 1)).map((index) => (index + 1) * every);
}

export function evaluateWithin(phase: TrainedPhase, context: EvaluationContext): Observer {
  const { every, fastWeights } = context.recipe.evaluate;
  return async ({ snapshot: { steps, memory, done }, batches, loaded }) => {
    const step = steps.length;
    for (const set of !done && stepsWithin(batches.length, every).includes(step) ? setsWithin(phase, context) : []) {
      const { isDone, finish } = await answering(inPassing(phase, `at step ${step}`), fastWeights, set, context);
      if (!isDone) await finish(loaded, memory);
    }
  };
}

export async function predictionsWithin(
  phase: TrainedPhase,
  { previous, state, steps }: PhaseStates,
  evaluator: Evaluator,
): Promise<(Prediction & { step: number })[]> {
  const { context } = evaluator;
  const { every } = context.recipe.evaluate;
  if (!every) return [];
  const stops: [number, State][] = [
    [0, previous],
    ...stepsWithin(steps, every).map((step): [number, State] => [step, inPassing(phase, `at step ${step}`)]),
    [steps, state],
  ];
  const rows: (Prediction & { step: number })[][] = [];
  for (const [step, own] of stops) {
    const predictions = await evaluator.predict(
      "stateful",
      predictorOf(own, context),
      setsWithin(phase, context),
      "within",
    );
    rows.push(predictions.map((prediction) => ({ ...prediction, step })));
  }
  if (rows.some(({ length }) => length === 0)) {
    const message = `${phase.name} took some of its steps before evaluate.every or these rows asked for answers, so its curve lacks them.`;
    context.job.emit({ type: "warning", message });
  }
  return rows.flat();
}
