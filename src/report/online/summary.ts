// The report of a model that learned as it went, with no phases: a served learner, or a benchmark's run.

import { type Interval, sideOf } from "../../gain/stats/interval.js";
import type { Finding } from "../../gain/verdict/verdict.js";
import { FORMAT_VERSION } from "../../store/run/run-folder.js";
import type { Datum } from "../csv.js";
import type { Gain } from "../gain.js";
import type { Section } from "../page/parts.js";
import type { Summary } from "../summary/summary.js";

export interface OnlineSummary {
  name: string;
  gain: Gain;
  opening: Summary;
  /** What t counts in gain@t, such as "Feedback". */
  unit: string;
  gainAt: number[];
  /** By section title. The first row of each is its header. */
  tables: Record<string, { lead: string; rows: string[][] }>;
  /** Becomes charts/rows.csv. */
  rows: Datum[];
  more?: Section[];
}

export function findingOf(interval: Interval | null | undefined): Finding {
  return interval ? ((["loss", "none", "gain"] as const)[sideOf(interval) + 1] ?? "none") : "unknown";
}

/** gain.json, less what only a chain has. */
export function withoutPhases(finding: Finding, headline: string, notes: string[]): Gain {
  const none = { backward: null, forward: null, plasticity: null, forgetting: null };
  return {
    formatVersion: FORMAT_VERSION,
    complete: true,
    runs: 1,
    shortfalls: [],
    alerts: [],
    verdict: { finding, headline, notes, variants: 1, cells: 0, standouts: [], drifts: [] },
    walkForward: null,
    learned: null,
    online: null,
    transfer: { accuracy: none, skill: none },
    phases: [],
  };
}

/** The first words of a headline. */
export function leadOf(finding: Finding): string {
  return finding === "gain" ? "Gain" : finding === "loss" ? "Loss" : "No clear gain";
}

export function titleOf(finding: Finding, learner: string): string {
  if (finding === "gain") return `${learner} learned: it beats the same model with no memory`;
  if (finding === "loss") return `${learner} did harm: it is behind the same model with no memory`;
  return `No clear gain was found for ${learner} over the same model with no memory`;
}
