// Classes for a target that is a number. Their boundaries come from training filings alone, and never from the future.

import { quantile } from "d3-array";
import { memoize, range } from "es-toolkit";
import { addDays, periodOf } from "../dates.js";
import type { PriceOutcome } from "../outcome.js";
import type { DataSettings } from "../settings.js";

const PERIOD_DAYS = { year: 365, quarter: 92, month: 31 };

type Valued = Pick<PriceOutcome, "labelDate" | "value">;

export function rankedClasses({ classes = 2 }: DataSettings): string[] {
  return classes === 3 ? ["low", "middle", "high"] : ["low", "high"];
}

/**
 * Cuts at the quantiles of `recent` or, where that has fewer windows than classes, of all that are `closed`. A value on
 * a boundary is in the lower class.
 */
function classifier(recent: Valued[], closed: Valued[], settings: DataSettings): (own: Valued) => string | undefined {
  const classes = rankedClasses(settings);
  const pool = recent.length >= classes.length ? recent : closed;
  const boundaries = range(1, classes.length).flatMap(
    (cut) => quantile(pool, cut / classes.length, (own) => own.value) ?? [],
  );
  return ({ value = 0 }) => (pool.length > 0 ? classes[boundaries.filter((cut) => value > cut).length] : undefined);
}

/** By the training windows that close in the same period. Undefined if none has closed by that period's end. */
export function classInPeriod(training: Valued[], settings: DataSettings): (own: Valued) => string | undefined {
  const closingIn = ({ labelDate }: Valued): string => periodOf(labelDate, settings.period);
  const classifierOf = memoize((period: string) => {
    const closed = training.filter((own) => closingIn(own) <= period);
    return classifier(
      closed.filter((own) => closingIn(own) === period),
      closed,
      settings,
    );
  });
  return (own) => classifierOf(closingIn(own))(own);
}

/** For an online phase, whose period isn't over: by the training windows of one period's length up to its own last day. */
export function classOnItsDay(training: Valued[], settings: DataSettings): (own: Valued) => string | undefined {
  const classifierOf = memoize((day: string) => {
    const closed = training.filter(({ labelDate }) => labelDate <= day);
    const since = addDays(day, -PERIOD_DAYS[settings.period]);
    return classifier(
      closed.filter(({ labelDate }) => labelDate > since),
      closed,
      settings,
    );
  });
  return (own) => classifierOf(own.labelDate)(own);
}
