// A close stamped with a time of day: midnight in Frankfurt is 23:00 UTC of the day before.
import { millisecondsInDay, millisecondsInHour, millisecondsInMinute } from "date-fns/constants";
import { memoize } from "es-toolkit";
import { epochTime } from "../tables/parse-date.js";

const CLOCK = /[t ](\d\d?):(\d\d)(?::\d\d(?:[.,]\d+)?)? ?([ap]m)? ?(?:z|utc|gmt)? ?(?:([+-])(\d\d):?(\d\d)?)?$/i;

export function isTimeZone(name: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone: name }));
  } catch {
    return false;
  }
}

/**
 * The moment that a cell names, which was read as `date`. A time with no offset is taken as UTC. Undefined for a day
 * alone and for midnight, which is how a day is written in any zone.
 */
export function parseTimestamp(cell: unknown, date: string): number | undefined {
  const written = cell instanceof Date ? "" : String(cell).trim();
  const time = cell instanceof Date ? cell.getTime() : epochTime(Number(written));
  if (time !== undefined) return time % millisecondsInDay === 0 ? undefined : time;
  const [, hour, minute, half, sign, offsetHours = 0, offsetMinutes = 0] = written.match(CLOCK) ?? [];
  const hours = half ? (Number(hour) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hour);
  const clock = hours * millisecondsInHour + Number(minute) * millisecondsInMinute;
  const offset = Number(offsetHours) * millisecondsInHour + Number(offsetMinutes) * millisecondsInMinute;
  return clock ? Date.parse(date) + clock - (sign === "-" ? -offset : offset) : undefined;
}

/** Gives a moment's day in the zone. A file has each moment once for every ticker, and formatting is slow. */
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
