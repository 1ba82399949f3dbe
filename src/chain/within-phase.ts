// `evaluate.every`: a phase's answers while it trains, on its own period and the next.
import { relationOf } from "../gain/chain.js";
import type { Prediction } from "../gain/prediction.js";
import type { PlannedPhase, Training } from "../recipe/plan.js";
import { range } from "../support/lists.js";
import type { Checkpoint, Context } from "./context.js";
import type { Evaluator } from "./evaluate-phase.js";
import type { Loaded } from "./session.js";
import { answering, type Questions } from "./stored-answers.js";

type Trained = PlannedPhase & { training: Training };

function setsOf({ period: own }: Trained, { plan }: Context): Questions[] {
  const first = (relation: string): string[] =>
    plan.evalSets.filter((period) => relationOf(period, own, plan.timeline) === relation).slice(0, 1);
  return [...first("current"), ...first("future")].map((period) => ({ period, kind: "eval" }));
}

/** Not the last, whose answers are those of the saved checkpoint. */
function stepsOf({ training }: Trained, every = Infinity): number[] {
  return range(Math.ceil(training.identity.schedule.steps / every) - 1).map((index) => (index + 1) * every);
}

/** These weights exist only in the engine, for a moment. */
function inPassing({ name, training }: Trained, step: number): Checkpoint {
  return {
    label: `${name} at step ${step}`,
    digest: `${training.id}@${step}`,
    ttt: training.identity.setup.ttt,
    locate: null,
  };
}

export type AfterStep = (step: number, loaded: Loaded) => Promise<void>;

export function evaluateWithin(phase: Trained, context: Context): AfterStep {
  const { every, fastWeights } = context.recipe.evaluate;
  return async (step, loaded) => {
    for (const set of stepsOf(phase, every).includes(step) ? setsOf(phase, context) : []) {
      const { isDone, finish } = await answering(inPassing(phase, step), fastWeights, set, context);
      if (!isDone) await finish(loaded);
    }
  };
}

export async function predictionsWithin(
  phase: Trained,
  { parent, state }: Record<"parent" | "state", Checkpoint>,
  evaluator: Evaluator,
  context: Context,
): Promise<(Prediction & { step: number })[]> {
  const { every } = context.recipe.evaluate;
  if (!every) return [];
  const stops: [number, Checkpoint][] = [
    [0, parent],
    ...stepsOf(phase, every).map((step): [number, Checkpoint] => [step, inPassing(phase, step)]),
    [phase.training.identity.schedule.steps, state],
  ];
  const rows: (Prediction & { step: number })[][] = [];
  for (const [step, checkpoint] of stops) {
    const predictions = await evaluator.predict("stateful", checkpoint, setsOf(phase, context), "within");
    rows.push(predictions.map((prediction) => ({ ...prediction, step })));
  }
  if (rows.some(({ length }) => length === 0)) {
    const message = `${phase.name} took some of its steps before evaluate.every or these rows asked for answers, so its curve lacks them.`;
    context.job.emit({ type: "warning", message });
  }
  return rows.flat();
}
