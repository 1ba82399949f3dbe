import type { Analysis } from "../analysis.js";
import type { Figure } from "./figure.js";
import { category, isMany, number } from "./parts.js";

export const AXES = { loss: "Loss, in nats a token", reward: "Mean reward of its attempts" };

/** For a chain with too many phases for a chart each. */
function joinedFigures({ first }: Analysis): Figure[] {
  const steps = first.phases.flatMap(({ planned, steps }) => steps.map((step) => ({ ...step, phase: planned.name })));
  return (["loss", "reward"] as const).map((shown) => ({
    name: `${shown}-all-phases`,
    title: `Training ${shown}: the phases one after another`,
    rows: steps.flatMap(({ phase, [shown]: value }, index) =>
      value == null ? [] : { phase, step: index + 1, [shown]: value },
    ),
    spec: {
      mark: { type: "line", strokeWidth: 1 },
      encoding: { x: number("step", "Step of the chain"), y: number(shown, AXES[shown]) },
    },
  }));
}

export function lossFigures(analysis: Analysis): Figure[] {
  const { first, runs } = analysis;
  if (isMany(first.phases)) return joinedFigures(analysis);
  return first.phases.map(({ planned: { name }, steps: firstSteps }, position) => {
    const isValidatedBy = (key: "validationLoss" | "validationReward") =>
      firstSteps.some((step) => step[key] !== undefined);
    const hasReward = firstSteps.some(({ reward }) => reward !== undefined);
    const hasLoss = isValidatedBy("validationLoss") && (!hasReward || firstSteps.some(({ loss }) => loss !== null));
    const shown = !hasLoss && (hasReward || isValidatedBy("validationReward")) ? "reward" : "loss";
    const rows = runs.flatMap(({ phases, recipe }) => {
      const { steps = [], resetSteps = [] } = phases[position] ?? {};
      const validation = steps.map(({ step, validationLoss: loss = null, validationReward: reward }) => ({
        step,
        loss,
        reward,
      }));
      const teacher = steps.map(({ step, teacherReward: reward }) => ({ step, loss: null, reward }));
      return Object.entries({ chained: steps, reset: resetSteps, validation, teacher }).flatMap(([start, curve]) =>
        curve
          .filter((step) => step[shown] != null)
          .map(({ step, loss, reward }) => ({ seed: recipe.trainingSeed ?? recipe.seed, start, step, loss, reward })),
      );
    });
    const encoding = {
      x: { ...number("step", "Step"), axis: { tickMinStep: 1 } },
      y: number(shown, AXES[shown]),
      color: category("start", rows),
      detail: { field: "seed" },
    };
    const mark = { type: "line", strokeWidth: 1.5, point: rows.length < 20 } as const;
    return {
      name: `${shown}-${name}`,
      title: `Training ${shown} of ${name}`,
      rows,
      spec: { height: 150, mark, encoding },
    };
  });
}
