// Where a gain in accuracy comes from.

import { mean, sum } from "es-toolkit";
import { byPeriod, type Pair } from "../pairs.js";
import { formatFreeReward, hasFormatAside, plainReward, type Reward } from "../prediction.js";
import { type Group, groupsOf, rewardByRun } from "../stats/groups.js";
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
  const gainIn = (groups: Group[], rewardOf: Reward): number =>
    mean(rewardByRun(groups, "ours", rewardOf)) - mean(rewardByRun(groups, "theirs", rewardOf));
  const [together, byClass] = [groupsOf(period, false), groupsOf(period, true)];
  const accuracy = gainIn(together, plainReward);
  if (period.some(({ row }) => hasFormatAside(row))) {
    const text = gainIn(together, formatFreeReward);
    return { format: accuracy - text, prior: 0, text };
  }
  if (byClass.length === 0) {
    // With one label only, no answer can show that it came from the text.
    const prior = gainIn(together, formatFreeReward);
    return { format: accuracy - prior, prior, text: 0 };
  }
  const [balanced, formatAside] = [gainIn(byClass, plainReward), gainIn(byClass, formatFreeReward)];
  const hasCollapsed = collapsesIn(period).some((label) => label !== null);
  const text = hasCollapsed ? gainIn(groupsOf(credited(period), true), formatFreeReward) : formatAside;
  return { format: balanced - formatAside, prior: accuracy - balanced + (formatAside - text), text };
}

export function sourcesOf(pairs: readonly Pair[]): Sources {
  const periods = [...byPeriod(pairs).values()].map((own) => ({ share: own.length / pairs.length, ...sourcesIn(own) }));
  const total = (source: keyof Sources): number => sum(periods.map((own) => own.share * own[source]));
  return { format: total("format"), prior: total("prior"), text: total("text") };
}
