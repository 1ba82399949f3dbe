// A state that gives one answer to nearly everything has read nothing, even if a control does worse than that.

import { meanBy } from "es-toolkit";
import { at } from "../../support/lists.js";
import { byPeriod, type Pair } from "../pairs.js";
import { classesOf, formatFreeReward, hasLabels, type Row, shareSaying } from "../prediction.js";
import { compareSkill } from "../stats/compare.js";
import { groupsOf, rewardByRun } from "../stats/groups.js";
import type { IntervalOptions } from "../stats/inference.js";
import { sideOf } from "../stats/interval.js";

/** A state has collapsed when this share of its answers is one label. With fewer rows than this, that isn't reported. */
export const COLLAPSE = { share: 0.95, rows: 10 };

/** The label that one run gives to nearly all of a period's rows, unless nearly all are rightly given it. */
export function collapsedTo(rows: readonly Row[]): string | null {
  if (!rows.every(hasLabels)) return null;
  // As in the verdict's measure, an answer that can't be parsed counts as the likeliest label.
  const shareOf = (label: string): number =>
    meanBy(rows, (row) => shareSaying(row, label) + (1 - row.parsed) * Number(row.likelier === label));
  const label = classesOf(rows).find((own) => shareOf(own) >= COLLAPSE.share);
  if (label === undefined) return null;
  const rightly = meanBy(rows, (row) => Number(row.label === label));
  return rightly < COLLAPSE.share || (rightly < 1 && shareOf(label) > 1 - 1e-9) ? label : null;
}

/** For each of the chain's runs on one period's rows. */
export function collapsesIn(period: readonly Pair[]): (string | null)[] {
  return at(period, 0).ours.map((_, run) => collapsedTo(period.map(({ ours }) => at(ours, run))));
}

/** The same pairs, but where a collapsed run beats the control, it has the control's answers and so gains nothing. */
export function credited(pairs: readonly Pair[]): Pair[] {
  return [...byPeriod(pairs).values()].flatMap((period) => {
    const [groups, collapses] = [groupsOf(period, true), collapsesIn(period)];
    if (groups.length === 0 || collapses.every((label) => label === null)) return period;
    const [ours, theirs] = [
      rewardByRun(groups, "ours", formatFreeReward),
      rewardByRun(groups, "theirs", formatFreeReward),
    ];
    const isUnearned = (run: number): boolean => collapses[run] !== null && at(ours, run) > at(theirs, run);
    return period.map((pair) => ({
      ...pair,
      ours: pair.ours.map((row, run) => (isUnearned(run) ? at(pair.theirs, run) : row)),
    }));
  });
}

/** Whether a gain stays above zero once collapsed states are given no credit. */
export function isEarned(pairs: readonly Pair[], inference: IntervalOptions): boolean {
  const skill = compareSkill(credited(pairs), inference);
  return skill !== null && sideOf(skill.interval) > 0;
}
