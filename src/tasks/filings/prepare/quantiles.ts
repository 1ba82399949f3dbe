// Classes for a target that is a number. Their boundaries come from training filings alone, and never from the future.

import { quantile } from "d3-array";
import { memoize, range } from "es-toolkit";
import { addDays, periodOf } from "../dates.js";
import type { PriceOutcome } from "../outcome.js";
import type { DataSettings } from "../settings.js";

const PERIOD_DAYS = { year: 365, quarter: 92, month: 31 };

type Valued = Pick<PriceOutcome, "labelDate" | "value">;
type Classifier = (outcome: Valued) => string | undefined;

export function rankedClasses({ classes = 2 }: DataSettings): string[] {
  return classes === 3 ? ["low", "middle", "high"] : ["low", "high"];
}

/** Cuts at the quantiles of `recent`, or of `closed` if `recent` has fewer values than classes. Ties go to the lower class. */
function classifier(recent: Valued[], closed: Valued[], settings: DataSettings): Classifier {
  const classes = rankedClasses(settings);
  const pool = recent.length >= classes.length ? recent : closed;
  const values = pool.map(({ value }) => value);
  const boundaries = range(1, classes.length).flatMap((cut) => quantile(values, cut / classes.length) ?? []);
  return ({ value = 0 }) => (pool.length > 0 ? classes[boundaries.filter((cut) => value > cut).length] : undefined);
}

/** Ranks among the training windows that close in the same period. Gives no class if none has closed by its end. */
export function classInPeriod(training: Valued[], settings: DataSettings): Classifier {
  const closingIn = ({ labelDate }: Valued): string => periodOf(labelDate, settings.period);
  const classifierOf = memoize((period: string) => {
    const closed = training.filter((outcome) => closingIn(outcome) <= period);
    const recent = closed.filter((outcome) => closingIn(outcome) === period);
    return classifier(recent, closed, settings);
  });
  return (outcome) => classifierOf(closingIn(outcome))(outcome);
}

/** For an online phase, whose period isn't over: ranks among the training windows of the trailing period's length. */
export function classOnItsDay(training: Valued[], settings: DataSettings): Classifier {
  const classifierOf = memoize((day: string) => {
    const closed = training.filter(({ labelDate }) => labelDate <= day);
    const since = addDays(day, -PERIOD_DAYS[settings.period]);
    const recent = closed.filter(({ labelDate }) => labelDate > since);
    return classifier(recent, closed, settings);
  });
  return (outcome) => classifierOf(outcome.labelDate)(outcome);
}
