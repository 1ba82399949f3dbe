import type { DataSettings } from "./settings.js";

type PeriodKind = DataSettings["period"];

export function periodOf(date: string, kind: PeriodKind): string {
  if (kind === "quarter") return `${date.slice(0, 4)}-Q${Math.ceil(Number(date.slice(5, 7)) / 3)}`;
  return date.slice(0, kind === "year" ? 4 : 7);
}

export function kindOf(period: string): PeriodKind {
  if (period.length === 4) return "year";
  return period.includes("Q") ? "quarter" : "month";
}
