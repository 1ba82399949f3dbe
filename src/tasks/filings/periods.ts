// Periods are named so that those of one kind sort as text.
import { z } from "zod";
import type { DataSettings } from "./settings.js";

type PeriodKind = DataSettings["period"];

const SPELLING = /^\d{4}(-?[Qq][1-4]|-(0[1-9]|1[0-2]))?$/;
const HOW_TO_WRITE = { error: "must be a year, quarter or month, written as 2015, 2015-Q1 or 2015-03" };

export const periodSchema = z
  .union(
    [z.int().min(1000, HOW_TO_WRITE).max(9999, HOW_TO_WRITE), z.string().regex(SPELLING, HOW_TO_WRITE)],
    HOW_TO_WRITE,
  )
  .transform((period) => String(period).replace(/-?q/i, "-Q"));

export function periodOf(date: string, kind: PeriodKind): string {
  if (kind === "quarter") return `${date.slice(0, 4)}-Q${Math.ceil(Number(date.slice(5, 7)) / 3)}`;
  return date.slice(0, kind === "year" ? 4 : 7);
}

export function kindOf(period: string): PeriodKind {
  if (period.length === 4) return "year";
  return period.includes("Q") ? "quarter" : "month";
}
