// How one state of a chain differs from an earlier one, on the same held-out rows.

import type { Chain } from "../chain.js";
import { ofArm, pairsOf } from "../pairs.js";
import type { Row } from "../prediction.js";
import { type Comparison, compareSkill } from "../stats/compare.js";
import type { IntervalOptions } from "../stats/inference.js";
import { sideOf } from "../stats/interval.js";
import { isEarned } from "./collapse.js";

export interface Added extends Comparison {
  /** Whether its interval is above zero, and not only because the state has collapsed. */
  helped: boolean;
}

/** The latest state on a stage, against the state that had just learned it. */
export interface Retained extends Comparison {
  evalSet: string;
}

/** Each phase against the state before it, on all held-out rows but the probes'. The intervals allow for the number of phases. */
export function addedByPhase(
  { phases, timeline }: Chain,
  inference: IntervalOptions,
  tests = phases.length,
): (Added | null)[] {
  const [periods, together] = [new Set(timeline), { ...inference, tests }];
  return phases.map(({ heldOut }, position) => {
    const before = phases[position - 1];
    const pairs = pairsOf(
      ofArm(heldOut, "stateful").filter(({ evalSet }) => periods.has(evalSet)),
      before ? ofArm(before.heldOut, "stateful") : ofArm(heldOut, "stateless"),
    );
    const skill = compareSkill(pairs, together);
    return skill && { ...skill, helped: sideOf(skill.interval) > 0 && isEarned(pairs, together) };
  });
}

/** For each stage but the latest. The intervals allow for their number. */
export function retainedStages({ phases, timeline }: Chain, inference: IntervalOptions): Retained[] {
  const last = phases.at(-1);
  const learners = timeline
    .flatMap((stage) => phases.findLast(({ period }) => period === stage) ?? [])
    .filter((own) => own !== last);
  return learners.flatMap(({ period, heldOut }) => {
    const onStage = (rows: Row[] = []): Row[] => ofArm(rows, "stateful").filter(({ evalSet }) => evalSet === period);
    const skill = compareSkill(pairsOf(onStage(last?.heldOut), onStage(heldOut)), {
      ...inference,
      tests: learners.length,
    });
    return skill ? { evalSet: period, ...skill } : [];
  });
}
