export const LABELS = ["up", "down"] as const;

export type Label = (typeof LABELS)[number];

export interface Filing {
  id: string;
  /** Ten digits. */
  cik: string | null;
  ticker: string | null;
  company: string | null;
  form: string | null;
  /** YYYY-MM-DD. */
  filingDate: string;
  text: string;
  return: number | null;
  label: Label | null;
}

export function labelOf(change: number): Label {
  return change > 0 ? "up" : "down";
}
