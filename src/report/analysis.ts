import type { Chain } from "../gain/chain.js";
import { onlinePairs } from "../gain/measures/curves.js";
import { type Pnl, pnlOf } from "../gain/measures/pnl.js";
import { isDated, type Pair } from "../gain/pairs.js";
import type { IntervalOptions } from "../gain/stats/interval.js";
import { forwardPairs, type RunningPoint, runningGain } from "../gain/verdict/walk-forward.js";
import type { RunTime } from "../store/run/records.js";
import { at } from "../support/lists.js";
import { type CostLine, costLines, runTimeOf } from "./cost.js";
import { type Gain, gainOf } from "./gain.js";
import { chainOf, type Experiment, type RunResults } from "./read.js";
import { type ReportSettings, reportSettings } from "./settings.js";

/** All that a page, its charts or a comparison show of one experiment. */
export interface Analysis extends Experiment {
  /** The first seed's run, for everything that is the same in all seeds. */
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

interface AnalysisOptions {
  /** The folder that paths are relative to. */
  root: string;
  variants: number;
  /** Overrides the recipe's settings. */
  settings?: Partial<ReportSettings>;
}

export function analyse(experiment: Experiment, { root, variants, settings: overrides }: AnalysisOptions): Analysis {
  const first = at(experiment.runs, 0);
  const settings = reportSettings.parse({ ...first.recipe.report, ...overrides });
  const options: IntervalOptions = { clusterBy: settings.clusterBy };
  const chain = chainOf(experiment);
  const pairs = forwardPairs(chain);
  return {
    ...experiment,
    first,
    settings,
    chain,
    gain: gainOf(experiment, chain, { ...options, tests: variants }, root),
    pairs,
    running: isDated(pairs) ? runningGain(pairs, options) : [],
    runningOnline: runningGain(onlinePairs(chain), options),
    pnl: pnlOf(pairs),
    costs: costLines(experiment, settings.pricePerHour),
    time: runTimeOf(experiment),
  };
}
