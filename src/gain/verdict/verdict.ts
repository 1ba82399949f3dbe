// What a chain's results allow one to say.

import { counted } from "../../support/words.js";
import type { Chain, Drift } from "../chain.js";
import { isEarned } from "../measures/collapse.js";
import { against, byPeriod } from "../pairs.js";
import { type Comparison, compareSkill, skillOf } from "../stats/compare.js";
import { gainFormat, gainText, gainWithUnit } from "../stats/format.js";
import { groupsOf } from "../stats/groups.js";
import type { IntervalOptions } from "../stats/inference.js";
import { sideOf } from "../stats/interval.js";
import {
  asides,
  collapseNotes,
  controlNotes,
  lossNotes,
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
  /** What the intervals here allow for: the variants tried, and the cells of each. */
  variants: number;
  cells: number;
  standouts: Standout[];
  drifts: Drift[];
}

/** `isUnearned` says that a gain is all a collapsed state's. */
function findingOf(unseen: WalkForward, skill: Comparison, isUnearned: boolean): Finding {
  if (sideOf(skill.interval) !== 0 && !isUnearned) return skill.gain > 0 ? "gain" : "loss";
  const { format, prior } = unseen.sources;
  const rose = [unseen, unseen.balanced, unseen.formatFree].some((measure) => measure && measure.interval[0] > 0);
  if (unseen.loss || !rose || Math.max(format, prior) <= 0) return "none";
  return format > prior ? "format" : "prior";
}

function headlineOf(finding: Finding, skill: Comparison, rows: number, subject: string): string {
  // Beside a loss in nats, "Loss" would be read as the measure.
  const lead = finding === "gain" ? "Gain" : finding !== "loss" ? "No gain" : skill.unit ? "Worse" : "Loss";
  const most = skill.unit ? Math.max(skill.reward, skill.controlReward) : (skill.span ?? 1);
  const power =
    skill.detectable < most
      ? `can show about ${gainFormat(skill)(skill.detectable).slice(1)}`
      : `${rows === 1 ? "is" : "are"} too few to show any`;
  return `${lead} on ${subject}: ${gainWithUnit(skill)}; ${counted(rows, "row")} ${power}`;
}

/**
 * A false gain can be claimed by the headline, 2.5% of the time, or by some cell, as often. So a chain that has learned
 * nothing is said to have in at most one run of twenty. `unseen` must already allow for the variants.
 */
export function verdictOf(chain: Chain, unseen: WalkForward | null, inference: IntervalOptions): Verdict {
  const variants = inference.tests ?? 1;
  const all = chain.phases.flatMap(({ name, heldOut }) =>
    [...byPeriod(against("stateless", heldOut))]
      .filter(([, pairs]) => groupsOf(pairs, true).length > 0)
      .map(([evalSet, pairs]) => ({ phase: name, evalSet, pairs })),
  );
  const standouts = all.flatMap(({ pairs, ...names }) => {
    const together = { ...inference, tests: variants * all.length };
    const skill = compareSkill(pairs, together);
    if (!skill || !(sideOf(skill.interval) < 0 || (sideOf(skill.interval) > 0 && isEarned(pairs, together)))) return [];
    return { ...names, gain: skill.gain, interval: skill.interval, ...(skill.unit && { unit: skill.unit }) };
  });
  const { drifts, notes: changes } = chain.protocol.changes(chain, inference);
  const general = [
    ...changes,
    ...asides(chain, inference),
    ...(all.length > 0 ? [standoutNote(standouts, all.length, chain)] : []),
    ...(variants > 1 ? [`The intervals here are widened for the ${variants} variants that were tried.`] : []),
  ];
  const found = { variants, cells: all.length, standouts, drifts };
  const skill = unseen && skillOf(unseen);
  if (!unseen || !skill) {
    const why = unseen
      ? `each of ${chain.protocol.wording.verdictOn.replace(/^(the )?/, "the ")} has one label only`
      : "no phase has been evaluated on a period that it hasn't seen";
    return { finding: "unknown", headline: `No verdict: ${why}`, notes: general, ...found };
  }
  const isUnearned = sideOf(skill.interval) > 0 && !isEarned(forwardPairs(chain), inference);
  const finding = findingOf(unseen, skill, isUnearned);
  const notes = [
    ...(unseen.labelled || unseen.formatAside
      ? [sourcesNote(finding === "format" || finding === "prior", unseen)]
      : []),
    ...lossNotes(unseen),
    ...controlNotes(unseen, chain.controls),
    ...collapseNotes(unseen),
    ...seedsNote(unseen),
    ...general,
  ];
  const { verdictOn } = chain.protocol.wording;
  const headline = isUnearned
    ? `No gain on ${verdictOn}: the chain has collapsed to one answer, and its ${gainText(skill)} shows only that the stateless model does worse than that`
    : headlineOf(finding, skill, unseen.n, verdictOn);
  return { finding, headline, notes, ...found };
}
