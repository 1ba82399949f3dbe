// A state that gives one answer to nearly everything has read nothing, even if a control does worse than that.

import { meanBy } from "es-toolkit";
import { at } from "../../support/lists.js";
import { byPeriod, type Pair } from "../pairs.js";
import { classesOf, formatFreeReward, hasLabels, type Row, shareSaying } from "../prediction.js";
import { compareSkill } from "../stats/compare.js";
import { type IntervalOptions, sideOf } from "../stats/interval.js";
import { rewardByRun, stratify } from "../stats/strata.js";

/** A state has collapsed when this share of its answers is one label. A collapse on fewer rows isn't reported. */
export const COLLAPSE = { share: 0.95, rows: 10 };

/** The label that one run gives to nearly all of a period's rows, unless nearly all are rightly given it. */
function collapsedTo(rows: readonly Row[]): string | null {
  if (!rows.every(hasLabels)) return null;
  // As in the verdict's measure, an answer that can't be parsed counts as the likeliest label.
  const shareOf = (label: string): number =>
    meanBy(rows, (row) => shareSaying(row, label) + (1 - row.parsed) * Number(row.likelier === label));
  const label = classesOf(rows).find((candidate) => shareOf(candidate) >= COLLAPSE.share);
  if (label === undefined) return null;
  const labelShare = meanBy(rows, (row) => Number(row.label === label));
  return labelShare < COLLAPSE.share || (labelShare < 1 && shareOf(label) > 1 - 1e-9) ? label : null;
}

/** The label that each of the treatment's runs has collapsed to on one period's rows, if any. */
export function collapsesIn(period: readonly Pair[]): (string | null)[] {
  return at(period, 0).treatment.map((_, run) => collapsedTo(period.map(({ treatment }) => at(treatment, run))));
}

/** The same pairs, but where a collapsed run beats the control, that run gets the control's answers and so gains nothing. */
export function credited(pairs: readonly Pair[]): Pair[] {
  return [...byPeriod(pairs).values()].flatMap((period) => {
    const strata = stratify(period, true);
    const collapses = collapsesIn(period);
    if (strata.length === 0 || collapses.every((label) => label === null)) return period;
    const treatment = rewardByRun(strata, "treatment", formatFreeReward);
    const control = rewardByRun(strata, "control", formatFreeReward);
    const isUnearned = (run: number): boolean => collapses[run] !== null && at(treatment, run) > at(control, run);
    return period.map((pair) => ({
      ...pair,
      treatment: pair.treatment.map((row, run) => (isUnearned(run) ? at(pair.control, run) : row)),
    }));
  });
}

/** Whether a gain stays above zero once collapsed states are given no credit. */
export function isEarned(pairs: readonly Pair[], options: IntervalOptions): boolean {
  const skill = compareSkill(credited(pairs), options);
  return skill !== null && sideOf(skill.interval) > 0;
}
