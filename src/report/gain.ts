import { isAbsolute, relative } from "node:path";
import { type Cell, cellsOf, type RelationGain, relationGains } from "../gain/cells.js";
import type { Chain } from "../gain/chain.js";
import type { Inference } from "../gain/compare.js";
import { type Transfers, transfersOf } from "../gain/transfer.js";
import { type Verdict, verdictOf } from "../gain/verdict.js";
import { type WalkForward, walkForwardOf } from "../gain/walk-forward.js";
import { type StepGain, stepGains } from "../gain/within.js";
import type { PlannedPhase } from "../recipe/plan.js";
import type { Conversion } from "../store/records.js";
import { FORMAT_VERSION } from "../store/run-folder.js";
import { at } from "../support/lists.js";
import type { Subject } from "./read.js";

export interface PhaseGain {
  name: string;
  method: PlannedPhase["method"];
  period: string;
  /** Relative to the folder of gain.json, or a Hub id. Null once pruned. Of several seeds, the first's. */
  checkpoint: string | null;
  conversion: Conversion | null;
  cells: Cell[];
  /** The cells pooled over past, current and future periods. */
  relations: RelationGain[];
  within: StepGain[];
  /** Periods on which the phase can't be evaluated, its checkpoint having been pruned. */
  unavailable: string[];
}

/** gain.json. It holds no times, so that equal runs write equal files. */
export interface Gain {
  formatVersion: number;
  /** False while a phase or a seed is still to be evaluated. */
  complete: boolean;
  /** How many training seeds are pooled. */
  runs: number;
  verdict: Verdict;
  /** Its pooled intervals allow for the variants tried, as the verdict's do. */
  walkForward: WalkForward | null;
  transfer: Transfers;
  phases: PhaseGain[];
}

/** `inference.tests` is the number of variants tried. */
export function gainOf({ runs, awaited }: Subject, chain: Chain, inference: Inference, root: string): Gain {
  const { folder, plan, phases } = at(runs, 0);
  const singly = { ...inference, tests: 1 };
  const walkForward = walkForwardOf(chain, inference);
  return {
    formatVersion: FORMAT_VERSION,
    complete: phases.length === plan.phases.length && awaited === 0,
    runs: runs.length,
    verdict: verdictOf(chain, walkForward, inference),
    walkForward,
    transfer: transfersOf(chain, singly),
    phases: phases.map(({ planned, record }, position) => {
      const { name, method, period } = planned;
      const rows = at(chain.phases, position);
      const cells = cellsOf(rows, chain.timeline, singly);
      const source = planned.method === "external" ? planned.checkpoint.source : folder.training(name).model;
      return {
        name,
        method,
        period,
        checkpoint: record?.pruned ? null : isAbsolute(source) ? relative(root, source) : source,
        conversion: record?.conversion ?? null,
        cells,
        relations: relationGains(rows, chain.timeline, singly),
        within: stepGains(rows, singly),
        unavailable: plan.evalSets.filter((evalSet) => !cells.some((cell) => cell.evalSet === evalSet)),
      };
    }),
  };
}
