// Where a gain in accuracy comes from.

import { mean, sumBy } from "es-toolkit";
import { byPeriod, type Pair } from "../pairs.js";
import { formatFreeReward, hasFormatAside, plainReward, type Reward } from "../prediction.js";
import { rewardByRun, type Stratum, stratify } from "../stats/strata.js";
import { collapsesIn, credited } from "./collapse.js";

/** The three add up to the gain in accuracy. */
export interface Sources {
  /** From giving an answer that can be parsed: what balanced accuracy loses once the format is set aside. */
  format: number;
  /** From leaning towards each period's commonest label: what accuracy has over balanced accuracy, and all that a collapsed state gains. */
  prior: number;
  /** From which row got which answer: balanced accuracy with the format aside. */
  text: number;
}

function sourcesIn(period: Pair[]): Sources {
  const gainIn = (strata: Stratum[], rewardOf: Reward): number =>
    mean(rewardByRun(strata, "treatment", rewardOf)) - mean(rewardByRun(strata, "control", rewardOf));
  const unbalanced = stratify(period, false);
  const byClass = stratify(period, true);
  const accuracy = gainIn(unbalanced, plainReward);
  if (period.some(({ row }) => hasFormatAside(row))) {
    const text = gainIn(unbalanced, formatFreeReward);
    return { format: accuracy - text, prior: 0, text };
  }
  if (byClass.length === 0) {
    // With one label only, no answer can show that it came from the text.
    const prior = gainIn(unbalanced, formatFreeReward);
    return { format: accuracy - prior, prior, text: 0 };
  }
  const balanced = gainIn(byClass, plainReward);
  const formatAside = gainIn(byClass, formatFreeReward);
  const hasCollapsed = collapsesIn(period).some((label) => label !== null);
  const text = hasCollapsed ? gainIn(stratify(credited(period), true), formatFreeReward) : formatAside;
  return { format: balanced - formatAside, prior: accuracy - balanced + (formatAside - text), text };
}

export function sourcesOf(pairs: readonly Pair[]): Sources {
  const periods = [...byPeriod(pairs).values()].map((period) => ({ n: period.length, ...sourcesIn(period) }));
  const total = (source: keyof Sources): number =>
    sumBy(periods, (period) => (period.n / pairs.length) * period[source]);
  return { format: total("format"), prior: total("prior"), text: total("text") };
}
