// Dates as vendors, spreadsheets and data frames write them. A time of day is ignored, never converted.
import { calendarDate, dateOfDay } from "../dates.js";

export const DATE_ORDERS = ["mdy", "dmy", "ymd"] as const;

export type DateOrder = (typeof DATE_ORDERS)[number];

const MONTHS = "january february march april may june july august september october november december".split(" ");
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /;
const TIME = /(?:t|,? (?:at )?)\d{1,2}:\d\d.*$/;
/** Spreadsheets count days from 30 December 1899. */
const SPREADSHEET_DAY_OF_1970 = 25_569;
const FIRST_YEAR_OF_1900S = 50;

function fromParts(year: string, month: string, day: string): string | undefined {
  if (!/^(\d\d){1,2}$/.test(year) || !/^\d\d?$/.test(day)) return undefined;
  const century = year.length > 2 ? 0 : Number(year) < FIRST_YEAR_OF_1900S ? 2000 : 1900;
  const named = month.length >= 3 ? MONTHS.findIndex((name) => name.startsWith(month)) + 1 : Number(month);
  return calendarDate(century + Number(year), named, Number(day));
}

/** Each kind of number has a range of its own, for any date from 1973 on. */
function fromNumber(value: number): string | undefined {
  if (value >= 20_000 && value < 70_000) return dateOfDay(value - SPREADSHEET_DAY_OF_1970);
  if (value >= 1e7 && value < 1e8)
    return calendarDate(Math.floor(value / 1e4), Math.floor(value / 100) % 100, value % 100);
  if (value >= 1e8 && value < 4e9) return dateOfDay(value / 86_400);
  return value >= 1e11 && value < 4e12 ? dateOfDay(value / 86_400_000) : undefined;
}

/** `order` settles only what the spelling leaves open, so 2020-10-30 and 30 Oct 2020 are read under any. */
export function readDate(cell: unknown, order: DateOrder): string | undefined {
  if (cell instanceof Date) return Number.isNaN(cell.getTime()) ? undefined : cell.toISOString().slice(0, 10);
  const written = String(cell);
  if (written.length > 80) return undefined;
  const text = written.trim().toLowerCase().replace(/\s+/g, " ").replace(WEEKDAY, "").replace(TIME, "");
  if (/^\d+(\.\d+)?$/.test(text)) return fromNumber(Number(text));
  const parts = text.replace(/(?<=\d)(st|nd|rd|th)\b/, "").match(/\d+|[a-z]+/g) ?? [];
  const [first = "", second = "", third = ""] = parts;
  if (parts.length !== 3) return undefined;
  if (/^\d{4}$/.test(first)) return fromParts(first, second, third);
  if (/^[a-z]/.test(first)) return fromParts(third, first, second);
  if (/^[a-z]/.test(second)) return fromParts(third, second, first);
  if (order === "ymd") return text.includes("-") ? fromParts(first, second, third) : undefined;
  return order === "mdy" ? fromParts(third, first, second) : fromParts(third, second, first);
}

export function looksLikeDate(cell: unknown): boolean {
  return DATE_ORDERS.some((order) => readDate(cell, order));
}
