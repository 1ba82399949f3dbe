// Dates as vendors, spreadsheets and data frames write them. A time of day is ignored, never converted.

import { utc } from "@date-fns/utc";
import { parse } from "date-fns/parse";
import { memoize } from "es-toolkit";
import { at } from "../../../support/lists.js";
import { calendarDate, dateOfDay } from "../dates.js";

export const DATE_ORDERS = ["mdy", "dmy", "ymd"] as const;

export type DateOrder = (typeof DATE_ORDERS)[number];

const LEADING_WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /;
const TRAILING_TIME = /(?:t|,? (?:at )?)\d{1,2}:\d\d.*$/;
/** Spreadsheets count days from 30 December 1899. */
const SPREADSHEET_DAY_OF_1970 = 25_569;
/** date-fns reads a two-digit year as the nearest to this one, which gives 1950 to 2049. */
const CENTURY = new Date("2000-06-01");

/** date-fns patterns, for parts with a space between them. Y stands for a year of two digits or four. */
const NUMERIC: Record<DateOrder, string> = { mdy: "M d Y", dmy: "d M Y", ymd: "Y M d" };

function patternOf([first = "", second = "", third = ""]: string[], order: DateOrder): string {
  if (/^\d{4}$/.test(first)) return /^[a-z]/.test(second) ? "yyyy MMMM d" : "yyyy M d";
  const pattern = /^[a-z]/.test(first) ? "MMMM d Y" : /^[a-z]/.test(second) ? "d MMMM Y" : NUMERIC[order];
  return pattern.replace("Y", (pattern.startsWith("Y") ? first : third).length > 2 ? "yyyy" : "yy");
}

/** Memoized, since a file of prices repeats each date for every ticker and parsing is slow. */
const parsed = memoize((key: string): string | undefined => {
  const [text = "", pattern = ""] = key.split("|");
  const date = parse(text, pattern, CENTURY, { in: utc });
  return calendarDate(date.getFullYear(), date.getMonth() + 1, date.getDate());
});

/** A Unix time in milliseconds. The unit (s, ms, µs or ns) is inferred from the size, which works from 1973 on. */
export function epochTime(value: number): number | undefined {
  const perSecond = [1, 1e3, 1e6, 1e9].find((unit) => value >= 1e8 * unit && value < 4e9 * unit);
  return perSecond && Math.round(value / (perSecond / 1e3));
}

/** A spreadsheet's serial day, YYYYMMDD or a Unix time. */
function fromNumber(value: number): string | undefined {
  if (value >= 20_000 && value < 70_000) return dateOfDay(value - SPREADSHEET_DAY_OF_1970);
  if (value >= 1e7 && value < 1e8)
    return calendarDate(Math.floor(value / 1e4), Math.floor(value / 100) % 100, value % 100);
  const time = epochTime(value);
  return time === undefined ? undefined : dateOfDay(time / 86_400_000);
}

/** `order` settles only what the spelling leaves open, so 2020-10-30 and 30 Oct 2020 are read under any. */
export function parseDate(cell: unknown, order: DateOrder): string | undefined {
  if (cell instanceof Date) return Number.isNaN(cell.getTime()) ? undefined : cell.toISOString().slice(0, 10);
  if (typeof cell === "object") return undefined;
  const raw = String(cell);
  if (raw.length > 80) return undefined;
  const text = raw.trim().toLowerCase().replace(/\s+/g, " ").replace(LEADING_WEEKDAY, "").replace(TRAILING_TIME, "");
  if (/^\d+(\.\d+)?$/.test(text)) return fromNumber(Number(text));
  const bare = text.replace(/(?<=\d)(st|nd|rd|th)\b/, "").replace(/sept\b/, "sep");
  const parts = bare.match(/\d+|[a-z]+/g) ?? [];
  // date-fns would accept a one-digit year, and a month's first letter.
  if (parts.length !== 3 || parts.some((part) => /^[a-z]{1,2}$/.test(part))) return undefined;
  const pattern = patternOf(parts, order);
  const year = at(parts, pattern.startsWith("y") ? 0 : 2);
  if (year.length < 2 || (pattern.startsWith("yy ") && !text.includes("-"))) return undefined;
  return parsed(`${parts.join(" ")}|${pattern}`);
}

export function looksLikeDate(cell: unknown): boolean {
  return DATE_ORDERS.some((order) => parseDate(cell, order));
}
