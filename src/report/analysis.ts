import type { Chain } from "../gain/chain.js";
import { onlinePairs } from "../gain/measures/online.js";
import { type Pnl, pnlOf } from "../gain/measures/pnl.js";
import { isDated, type Pair } from "../gain/pairs.js";
import type { IntervalOptions } from "../gain/stats/inference.js";
import { forwardPairs, type RunningPoint, runningGain } from "../gain/verdict/walk-forward.js";
import type { RunTime } from "../store/run/records.js";
import { at } from "../support/lists.js";
import { type CostLine, costLines, runTimeOf } from "./cost.js";
import { type Gain, gainOf } from "./gain.js";
import { chainOf, type RunResults, type Subject } from "./read.js";
import { type ReportSettings, reportSettings } from "./settings.js";

/** All that a page, its charts or a comparison show of one subject. */
export interface Analysis extends Subject {
  /** Speaks for the rest in all that seeds don't change. */
  first: RunResults;
  settings: ReportSettings;
  chain: Chain;
  gain: Gain;
  /** The verdict's rows, in date order. */
  pairs: Pair[];
  running: RunningPoint[];
  runningOnline: RunningPoint[];
  pnl: Pnl;
  costs: CostLine[];
  time: RunTime | undefined;
}

export interface Viewpoint {
  /** The folder that paths are relative to. */
  root: string;
  variants: number;
  /** In place of the recipe's. */
  settings?: Partial<ReportSettings>;
}

export function analyse(subject: Subject, { root, variants, settings: given }: Viewpoint): Analysis {
  const first = at(subject.runs, 0);
  const settings = reportSettings.parse({ ...first.recipe.report, ...given });
  const inference: IntervalOptions = { clusterBy: settings.clusterBy };
  const chain = chainOf(subject);
  const pairs = forwardPairs(chain);
  return {
    ...subject,
    first,
    settings,
    chain,
    gain: gainOf(subject, chain, { ...inference, tests: variants }, root),
    pairs,
    running: isDated(pairs) ? runningGain(pairs, inference) : [],
    runningOnline: runningGain(onlinePairs(chain), inference),
    pnl: pnlOf(pairs),
    costs: costLines(subject, settings.pricePerHour),
    time: runTimeOf(subject),
  };
}
