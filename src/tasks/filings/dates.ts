// Calendar days as YYYY-MM-DD, which sorts as text and has no time zone, and the periods that they fall in.

import { utc } from "@date-fns/utc";
import { millisecondsInDay } from "date-fns/constants";
import { isWeekend } from "date-fns/isWeekend";

/** Days since 1970. */
export function dayNumber(date: string): number {
  return Date.parse(date) / millisecondsInDay;
}

export function dateOfDay(day: number): string {
  return new Date(Math.floor(day) * millisecondsInDay).toISOString().slice(0, 10);
}

export function today(): string {
  return dateOfDay(Date.now() / millisecondsInDay);
}

export function addDays(date: string, days: number): string {
  return dateOfDay(dayNumber(date) + days);
}

export function weekdayOnOrAfter(date: string): string {
  return isWeekend(date, { in: utc }) ? weekdayOnOrAfter(addDays(date, 1)) : date;
}

/** Undefined if there is no such day, or the year is outside 1800 to 2199. */
export function calendarDate(year: number, month: number, day: number): string | undefined {
  const date = new Date(Date.UTC(year, month - 1, day));
  const exists = year >= 1800 && year < 2200 && date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
  return exists ? date.toISOString().slice(0, 10) : undefined;
}

export const PERIOD_KINDS = ["year", "quarter", "month"] as const;

export type PeriodKind = (typeof PERIOD_KINDS)[number];

export function periodOf(date: string, kind: PeriodKind): string {
  if (kind === "quarter") return `${date.slice(0, 4)}-Q${Math.ceil(Number(date.slice(5, 7)) / 3)}`;
  return date.slice(0, kind === "year" ? 4 : 7);
}

export function periodKindOf(period: string): PeriodKind {
  if (period.length === 4) return "year";
  return period.includes("Q") ? "quarter" : "month";
}
