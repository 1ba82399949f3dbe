// All the answering that a run does from its start, if nothing ends early. A test holds this to what a run really asks.

import {
  type ChainPlan,
  isTrained,
  type Training,
  trainingsOf,
  trainsFastWeights,
  trialsOf,
  tttOf,
} from "../../core/plan.js";
import type { CaseSet } from "../../core/task.js";
import type { EvaluationContext } from "../../evaluate/context.js";
import { heldOutPeriods } from "../../evaluate/matrix.js";
import { onlineSets } from "../../evaluate/online.js";
import { heldOutOf, unseenBy } from "../../evaluate/phase.js";
import { validationSet } from "../../evaluate/validation.js";
import { setsWithin, stepsWithin } from "../../evaluate/within.js";

/** One state's answers to one set. The state is like the stateless model, the phase's incoming one, or its own. */
export interface Asked {
  by: "stateless" | "incoming" | "own";
  set: CaseSet;
}

export interface TrainingLoad {
  training: Training;
  reset: boolean;
  /** While it trains, chooses and passes its gate. */
  during: Asked[];
  /** Its state's evaluation, with the controls that have no training of their own. */
  after: Asked[];
}

export interface Workload {
  stateless: Asked[];
  /** In the order of the run, each with its phase's name. */
  trainings: (TrainingLoad & { phase: string })[];
}

type Surroundings = Pick<EvaluationContext, "plan" | "task" | "recipe">;

function baseName({ model, baseline }: ChainPlan): string {
  return model.digest === baseline.digest ? "the stateless model" : "the base model";
}

export function workloadOf(context: Surroundings): Workload {
  const { plan, task, recipe } = context;
  const { controls, every, fastWeights } = recipe.evaluate;
  const stored = new Set<string>();
  /** Answers are stored, so no state is asked the same twice. */
  function ask(by: Asked["by"], state: string, sets: CaseSet[]): Asked[] {
    return sets.flatMap((set) => {
      const content = task.summary(set)?.content;
      const key = content && `${state} ${content} ${task.scoring(set).scorer === "loss"}`;
      return key && !stored.has(key) && stored.add(key) ? { by, set } : [];
    });
  }

  function deciding(training: Training, incoming: string, own: string): Asked[] {
    const checks = trialsOf(training).flatMap(({ id, validating, period, identity: { schedule } }) =>
      validating
        ? [...stepsWithin(schedule.steps, validating.every), schedule.steps].flatMap((step) =>
            ask("own", `${id} ${step} 1`, [validationSet(period, validating.by)]),
          )
        : [],
    );
    if (!training.selection) return checks;
    const { trials, by, earlier, margin } = training.selection;
    const sets = [...earlier, training.period].map((period) => validationSet(period, by));
    const candidates = trials.flatMap(({ training: { id, identity }, candidates }) =>
      candidates.map(({ blend }) => `${id} ${identity.schedule.steps} ${blend}`),
    );
    const judged = [...(candidates.length > 1 ? candidates : []), ...(margin === null ? [] : [own])];
    return [
      ...checks,
      ...(judged.length > 0 ? ask("incoming", incoming, sets) : []),
      ...judged.flatMap((state) => ask("own", state, sets)),
    ];
  }

  const phases = plan.phases.filter(isTrained);
  const everUnseen = phases.flatMap((phase) => unseenBy(phase, context));
  const stateless = ask("stateless", "the stateless model", [
    ...heldOutOf(plan.evalSets),
    ...everUnseen,
    ...phases.flatMap(onlineSets),
  ]);
  const trainings = phases.flatMap((phase, position) =>
    trainingsOf(phase).map(({ training, reset }) => {
      const own = reset ? `${phase.name} (reset)` : phase.name;
      const incoming = (!reset && phases[position - 1]?.name) || baseName(plan);
      const heldOut = heldOutOf(heldOutPeriods(phase, plan, recipe.evaluate));
      const during = deciding(training, incoming, own);
      if (reset) return { phase: phase.name, training, reset, during, after: ask("own", own, heldOut) };

      const [unseen, within] = [unseenBy(phase, context), every ? setsWithin(phase, context) : []];
      for (const { id, identity } of trialsOf(training)) {
        during.push(...ask("own", `${id} online`, onlineSets(phase)));
        for (const step of stepsWithin(identity.schedule.steps, every))
          during.push(...ask("own", `${id} ${step} 1`, within));
      }
      const byPosition: CaseSet[] = trainsFastWeights(training.identity.setup)
        ? [{ period: phase.period, kind: "eval-corpus", byLoss: true }]
        : [];
      const ranked = (["reward", "loss"] as const).flatMap((by) =>
        phase === phases.at(-1) ? plan.timeline.map((period) => validationSet(period, by)) : [],
      );
      const after = [
        ...ask("own", own, [...heldOut, ...unseen, ...byPosition, ...ranked]),
        ...ask("own", `${own} (fast weights off)`, [...(tttOf(phase) && fastWeights ? heldOut : []), ...byPosition]),
        ...ask("incoming", incoming, [...(controls.includes("previous") ? [...unseen, ...heldOut] : []), ...within]),
      ];
      return { phase: phase.name, training, reset, during, after };
    }),
  );
  return { stateless, trainings };
}
