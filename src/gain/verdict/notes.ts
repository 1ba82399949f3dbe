// The sentences under a verdict's headline.

import { group } from "d3-array";
import { briefly, count, counted, listed, percent, shown, signed } from "../../support/words.js";
import type { Chain, ControlWording } from "../chain.js";
import { commonest, ofLabel } from "../labels.js";
import type { PeriodGain } from "../measures/cells.js";
import { COLLAPSE } from "../measures/collapse.js";
import { onlinePairs } from "../measures/curves.js";
import { against, byPeriod, type Pair } from "../pairs.js";
import { type Comparison, compareSkill, lossGainOf, skillOf } from "../stats/compare.js";
import { gainFormat, gainWithUnit } from "../stats/format.js";
import type { IntervalOptions } from "../stats/interval.js";
import type { WalkForward } from "./walk-forward.js";

const MOST_NAMED = 4;
const A_CELL = "A cell is one phase's result on one set of rows.";

/** A cell against the stateless model whose interval excludes zero even after the correction for all cells. */
export interface Standout extends Pick<Comparison, "gain" | "interval" | "unit"> {
  phase: string;
  evalSet: string;
}

export function sourcesNote(
  isOnlyFormatOrPrior: boolean,
  { gain, labelled, sources: { format, prior, text } }: WalkForward,
): string {
  if (!labelled)
    return `The change in plain reward is ${signed(gain)}: ${signed(format)} from the answer's format, which is set aside, and ${signed(prior + text)} from what the answers say.`;
  const parts = `${signed(format)} from the answer's format, ${signed(prior)} from the label prior (leaning towards the commonest label) and ${signed(text)} from the text`;
  const lead = isOnlyFormatOrPrior
    ? "Accuracy rises, but the rows show no more than format and label prior. The change"
    : "The change in plain accuracy";
  return `${lead} is ${signed(gain)}: ${parts}.`;
}

/** Where only some periods are scored by loss, the headline can't be in nats, and so each is given here. */
export function lossNotes({ loss, periods }: WalkForward): string[] {
  if (loss)
    return [
      `The loss is ${loss.value.toFixed(3)} nats a token, and the stateless model's ${loss.controlValue.toFixed(3)}.`,
    ];
  return periods.flatMap((period) => {
    const lossGain = lossGainOf(period);
    return lossGain ? `On ${period.evalSet}, which is scored by loss, the gain is ${gainWithUnit(lossGain)}.` : [];
  });
}

export function controlNotes(judged: WalkForward, controls: readonly ControlWording[]): string[] {
  return controls.flatMap(({ name, meaning, verdictNote }) => {
    const result = judged.controls.find(({ control }) => control === name);
    const skill = result && skillOf(result);
    if (!skill) return [];
    return (
      verdictNote?.(skill, result.sources.text) ?? `Against ${meaning} (${name}), the gain is ${gainWithUnit(skill)}.`
    );
  });
}

/** The one answer that the stateless model gives to nearly all of a period's rows, unless nearly all have that label. */
function statelessCollapse({ controlMetrics: { answerShares, unparsed }, labelShares }: PeriodGain): string | null {
  const label = commonest(answerShares ?? {}) ?? "";
  const isOneAnswer = unparsed < 0.5 && ofLabel(answerShares ?? {}, label) >= COLLAPSE.share;
  return isOneAnswer && ofLabel(labelShares ?? {}, label) < COLLAPSE.share ? label : null;
}

export function collapseNotes({ periods }: WalkForward): string[] {
  const large = periods.filter(({ n }) => n >= COLLAPSE.rows);
  const names = (subset: typeof periods): string => briefly(subset.map(({ evalSet }) => evalSet));
  const sides = [
    { who: "The chain", metrics: "metrics", collapseOf: ({ collapsed }: PeriodGain) => collapsed },
    { who: "The stateless model", metrics: "controlMetrics", collapseOf: statelessCollapse },
  ] as const;
  return sides.flatMap(({ who, metrics, collapseOf }) => {
    const silent = large.filter((period) => period[metrics].unparsed >= 0.5);
    return [
      ...[...group(large, collapseOf)].flatMap(([label, collapsed]) =>
        label === null
          ? []
          : `${who} has collapsed to one answer on ${names(collapsed)}: at least ${percent(COLLAPSE.share)} are ${shown(label)}.`,
      ),
      ...(silent.length > 0 ? [`${who} mostly gives no answer that can be parsed on ${names(silent)}.`] : []),
    ];
  });
}

export function standoutNote(standouts: Standout[], cells: number, { protocol, phases }: Chain): string {
  if (standouts.length === 0)
    return `Allowing for their number, none of the ${counted(cells, "held-out cell")} differs from the stateless model. ${A_CELL}`;
  const { caveat } = protocol.wording;
  const named = standouts.slice(0, MOST_NAMED).map(({ phase, evalSet, gain, unit }) => {
    const isCurrent = caveat && phases.some(({ name, period }) => name === phase && period === evalSet);
    return `${phase} on ${evalSet} (${gainFormat({ unit })(gain)}${unit ? " nats" : ""}${isCurrent ? `, ${caveat}` : ""})`;
  });
  const more = standouts.length > MOST_NAMED ? [`${standouts.length - MOST_NAMED} more`] : [];
  const verb = standouts.length === 1 ? "differs" : "differ";
  return `Allowing for their number, ${standouts.length} of ${count(cells)} held-out cells ${verb} from the stateless model: ${listed([...named, ...more])}. ${A_CELL}`;
}

/** What the headline leaves out: the probes, and online answers. */
export function probeAndOnlineNotes(chain: Chain, options: IntervalOptions): string[] {
  const note = (subject: string, pairs: Pair[]): string[] => {
    const skill = compareSkill(pairs, options);
    return skill ? [`${subject} is ${gainWithUnit(skill)}.`] : [];
  };
  const probeNotes = [...byPeriod(against("stateless", chain.phases.at(-1)?.heldOut ?? []))]
    .filter(([evalSet]) => !chain.timeline.includes(evalSet))
    .flatMap(([probe, pairs]) => note(`On the probe ${probe}, the latest state's gain`, pairs));
  const online = onlinePairs(chain);
  return [...probeNotes, ...note(`Online, over ${counted(online.length, "row")}, the gain`, online)];
}

export function seedsNote({ skillByRun, loss }: WalkForward): string[] {
  if (skillByRun.length < 2) return [];
  const spread = [Math.min(...skillByRun), Math.max(...skillByRun)]
    .map(gainFormat({ unit: loss && "nats" }))
    .join(" to ");
  return [
    `Pooled over ${skillByRun.length} training seeds, whose own gains run from ${spread}. The intervals include that spread.`,
  ];
}
