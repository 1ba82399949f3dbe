// A close stamped with a time of day: midnight in Frankfurt is 23:00 UTC of the day before.
import { millisecondsInDay, millisecondsInHour, millisecondsInMinute } from "date-fns/constants";
import { memoize } from "es-toolkit";
import { epochTime } from "../tables/parse-date.js";

/** " 4:00 PM" or "T16:00:00.000-05:00" at the end of a cell. */
const CLOCK = /[t ](\d\d?):(\d\d)(?::\d\d(?:[.,]\d+)?)? ?([ap]m)? ?(?:z|utc|gmt)? ?(?:([+-])(\d\d):?(\d\d)?)?$/i;

/** The Unix time of a cell whose day is `date`. No offset means UTC. Undefined for a bare date and for midnight. */
export function parseTimestamp(cell: unknown, date: string): number | undefined {
  const text = cell instanceof Date ? "" : String(cell).trim();
  const time = cell instanceof Date ? cell.getTime() : epochTime(Number(text));
  if (time !== undefined) return time % millisecondsInDay === 0 ? undefined : time;
  const [, hour, minute, half, sign, offsetHours = 0, offsetMinutes = 0] = text.match(CLOCK) ?? [];
  const hours = half ? (Number(hour) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hour);
  const clock = hours * millisecondsInHour + Number(minute) * millisecondsInMinute;
  const offset = Number(offsetHours) * millisecondsInHour + Number(offsetMinutes) * millisecondsInMinute;
  return clock ? Date.parse(date) + clock - (sign === "-" ? -offset : offset) : undefined;
}

/** Returns a time's date in the zone. Memoized, since a file repeats each time for every ticker and formatting is slow. */
export function dateInZone(timeZone: string): (moment: number) => string {
  const format = new Intl.DateTimeFormat("en", { timeZone, year: "numeric", month: "2-digit", day: "2-digit" });
  return memoize((moment: number) => {
    const parts = Object.fromEntries(format.formatToParts(moment).map(({ type, value }) => [type, value]));
    return `${parts.year}-${parts.month}-${parts.day}`;
  });
}

/** By how many days closes are early or late, as shown by a week that runs from Sunday to Thursday, or Tuesday to Saturday. */
export function daysOff(days: number[]): -1 | 0 | 1 {
  // Day 0 was a Thursday.
  const weekdays = new Set(days.map((day) => (((day + 4) % 7) + 7) % 7));
  const has = (weekday: number): boolean => weekdays.has(weekday);
  if (weekdays.size < 4) return 0;
  if (has(0) && !has(5) && !has(6)) return -1;
  return has(6) && !has(1) && !has(0) ? 1 : 0;
}
