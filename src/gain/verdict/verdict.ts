// What a chain's results allow one to say.

import { counted } from "../../support/words.js";
import type { Chain, Drift } from "../chain.js";
import { isEarned } from "../measures/collapse.js";
import { against, byPeriod } from "../pairs.js";
import { type Comparison, compareSkill, skillOf } from "../stats/compare.js";
import { detectableText, gainText, gainWithUnit } from "../stats/format.js";
import { type IntervalOptions, sideOf } from "../stats/interval.js";
import { stratify } from "../stats/strata.js";
import {
  collapseNotes,
  controlNotes,
  lossNotes,
  probeAndOnlineNotes,
  type Standout,
  seedsNote,
  sourcesNote,
  standoutNote,
} from "./notes.js";
import { forwardPairs, type WalkForward } from "./walk-forward.js";

/** `format` and `prior` say that accuracy rose, but by nothing else that the rows can show. */
export type Finding = "gain" | "loss" | "none" | "format" | "prior" | "unknown";

export interface Verdict {
  finding: Finding;
  headline: string;
  notes: string[];
  /** What the intervals are corrected for: the variants tried, and the cells of each. */
  variants: number;
  cells: number;
  standouts: Standout[];
  drifts: Drift[];
}

/** `isUnearned` says that a gain is all a collapsed state's. */
function findingOf(judged: WalkForward, skill: Comparison, isUnearned: boolean): Finding {
  if (sideOf(skill.interval) !== 0 && !isUnearned) return skill.gain > 0 ? "gain" : "loss";
  const { format, prior } = judged.sources;
  const rose = [judged, judged.balanced, judged.formatFree].some((measure) => measure && measure.interval[0] > 0);
  if (judged.loss || !rose || Math.max(format, prior) <= 0) return "none";
  return format > prior ? "format" : "prior";
}

function headlineOf(finding: Finding, skill: Comparison, rows: number, subject: string): string {
  // Beside a loss in nats, "Loss" would be read as the measure.
  const lead = finding === "gain" ? "Gain" : finding !== "loss" ? "No gain" : skill.unit ? "Worse" : "Loss";
  const smallest = detectableText(skill);
  const power = smallest ? `can show about ${smallest}` : `${rows === 1 ? "is" : "are"} too few to show any`;
  return `${lead} on ${subject}: ${gainWithUnit(skill)}; ${counted(rows, "row")} ${power}`;
}

/**
 * A false gain can be claimed by the headline, 2.5% of the time, or by some cell, as often. So the family-wise
 * error rate is at most 5%. The intervals of `judged` must already be corrected for the variants.
 */
export function verdictOf(chain: Chain, judged: WalkForward | null, options: IntervalOptions): Verdict {
  const variants = options.tests ?? 1;
  const cells = chain.phases.flatMap(({ name, heldOut }) =>
    [...byPeriod(against("stateless", heldOut))]
      .filter(([, pairs]) => stratify(pairs, true).length > 0)
      .map(([evalSet, pairs]) => ({ phase: name, evalSet, pairs })),
  );
  const corrected = { ...options, tests: variants * cells.length };
  const standouts = cells.flatMap(({ pairs, ...names }) => {
    const skill = compareSkill(pairs, corrected);
    const side = skill ? sideOf(skill.interval) : 0;
    if (!skill || side === 0 || (side > 0 && !isEarned(pairs, corrected))) return [];
    return { ...names, gain: skill.gain, interval: skill.interval, ...(skill.unit && { unit: skill.unit }) };
  });
  const { drifts, notes: changes } = chain.protocol.changes(chain, options);
  const general = [
    ...changes,
    ...probeAndOnlineNotes(chain, options),
    ...(cells.length > 0 ? [standoutNote(standouts, cells.length, chain)] : []),
    ...(variants > 1 ? [`The intervals here are widened for the ${variants} variants that were tried.`] : []),
  ];
  const details = { variants, cells: cells.length, standouts, drifts };
  const skill = judged && skillOf(judged);
  if (!judged || !skill) {
    const whyNoRows = chain.phases.some(({ forwardWithoutNewText }) => forwardWithoutNewText?.length)
      ? "all the text of the unseen periods is copied from earlier filings"
      : chain.protocol.wording.noRows;
    const why = judged
      ? `each of ${chain.protocol.wording.verdictOn.replace(/^(the )?/, "the ")} has one label only`
      : whyNoRows;
    return { finding: "unknown", headline: `No verdict: ${why}`, notes: general, ...details };
  }
  const isUnearned = sideOf(skill.interval) > 0 && !isEarned(forwardPairs(chain), options);
  const finding = findingOf(judged, skill, isUnearned);
  const notes = [
    ...(judged.labelled || judged.formatAside
      ? [sourcesNote(finding === "format" || finding === "prior", judged)]
      : []),
    ...lossNotes(judged),
    ...controlNotes(judged, chain.controls),
    ...collapseNotes(judged),
    ...seedsNote(judged),
    ...general,
  ];
  const isSplit = chain.phases.some(({ forward }) => forward[0]?.split);
  const verdictOn = (isSplit ? "the new text of " : "") + chain.protocol.wording.verdictOn;
  const headline = isUnearned
    ? `No gain on ${verdictOn}: the chain has collapsed to one answer, and its ${gainText(skill)} shows only that the stateless model does worse than that`
    : headlineOf(finding, skill, judged.n, verdictOn);
  return { finding, headline, notes, ...details };
}
