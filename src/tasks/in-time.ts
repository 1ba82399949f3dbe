// What the kinds of task whose periods are years, quarters or months have in common.

import { periodSchema } from "../core/periods.js";
import type { TaskKind } from "./kind.js";

const MOST_LISTED = 12;

export const IN_TIME: Pick<TaskKind, "keys" | "examplePlace" | "periodNamed" | "isBefore"> = {
  keys: ["period", "periods"],
  examplePlace: () => "period: 2015",
  periodNamed(name) {
    const { data: period } = periodSchema.safeParse(name);
    return period ? { period } : { fault: "a period is written as 2015, 2015-Q1 or 2015-03." };
  },
  isBefore: (period, other) => period < other,
};

/** As "2015, 2016" or, for many, "2001 to 2020". */
export function periodsText(periods: string[]): string {
  return periods.length > MOST_LISTED ? `${periods[0]} to ${periods.at(-1)}` : periods.join(", ");
}
