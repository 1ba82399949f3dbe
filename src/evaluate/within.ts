// `evaluate.every`: a phase's answers while it trains, on its own period and the next.

import { range } from "es-toolkit";
import type { Context, State } from "../chain/context.js";
import type { Observer } from "../chain/take-steps.js";
import type { PlannedPhase, Training } from "../core/plan.js";
import { relationOf } from "../gain/chain.js";
import type { Prediction } from "../gain/prediction.js";
import type { Evaluator } from "./evaluator.js";
import { answering, type Questions } from "./stored-answers.js";

export type Trained = PlannedPhase & { training: Training };

function setsOf({ period: own }: Trained, { plan }: Context): Questions[] {
  const first = (relation: string): string[] =>
    plan.evalSets.filter((period) => relationOf(period, own, plan.timeline) === relation).slice(0, 1);
  return [...first("current"), ...first("future")].map((period) => ({ period, kind: "eval" }));
}

/** Not the last, whose answers are those of the saved state. */
function stepsOf(last: number, every = Infinity): number[] {
  return range(Math.ceil(last / every) - 1).map((index) => (index + 1) * every);
}

/** This state exists only in the engine and the loop, for a moment. Its name stands for its memory too. */
export function inPassing({ name, training }: Trained, moment: string): State {
  return {
    label: `${name} ${moment}`,
    digest: `${training.id} ${moment}`,
    ttt: training.identity.setup.ttt,
    locate: null,
    memory: {},
  };
}

export function evaluateWithin(phase: Trained, context: Context): Observer {
  const { every, fastWeights } = context.recipe.evaluate;
  return async ({ steps: { length: step }, memory, done }, lesson) => {
    for (const set of !done && stepsOf(lesson.schedule.steps, every).includes(step) ? setsOf(phase, context) : []) {
      const { isDone, finish } = await answering(inPassing(phase, `at step ${step}`), fastWeights, set, context);
      if (!isDone) await finish(lesson, memory);
    }
  };
}

export async function predictionsWithin(
  phase: Trained,
  { parent, state, steps }: Record<"parent" | "state", State> & { steps: number },
  evaluator: Evaluator,
  context: Context,
): Promise<(Prediction & { step: number })[]> {
  const { every } = context.recipe.evaluate;
  if (!every) return [];
  const stops: [number, State][] = [
    [0, parent],
    ...stepsOf(steps, every).map((step): [number, State] => [step, inPassing(phase, `at step ${step}`)]),
    [steps, state],
  ];
  const rows: (Prediction & { step: number })[][] = [];
  for (const [step, own] of stops) {
    const predictions = await evaluator.predict("stateful", own, setsOf(phase, context), "within");
    rows.push(predictions.map((prediction) => ({ ...prediction, step })));
  }
  if (rows.some(({ length }) => length === 0)) {
    const message = `${phase.name} took some of its steps before evaluate.every or these rows asked for answers, so its curve lacks them.`;
    context.job.emit({ type: "warning", message });
  }
  return rows.flat();
}
