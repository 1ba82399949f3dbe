import { mean, uniq } from "es-toolkit";
import { type PhaseRows, RELATIONS, type Relation, relationOf } from "./chain.js";
import { type Inference, type Measures, measuresOf } from "./compare.js";
import { type Metrics, metricsOf } from "./metrics.js";
import { against, byPeriod, type Pair } from "./pairs.js";
import { CONTROLS, type Control } from "./prediction.js";
import { type Sources, sourcesOf } from "./sources.js";

export interface Pooled extends Measures {
  n: number;
  sources: Sources;
}

export interface PeriodGain extends Pooled {
  evalSet: string;
  /** The share of the rows whose label is `up`. Null unless they are filings. */
  upShare: number | null;
  /** The accuracy of always giving the commoner label of the phase's training rows. */
  majorityReward: number | null;
  metrics: Metrics;
  controlMetrics: Metrics;
}

export interface Cell extends PeriodGain {
  relation: Relation;
  control: Control;
}

/** A phase's cells of one relation and control, as one. */
export interface RelationGain extends Pooled {
  relation: Relation;
  control: Control;
}

export function pooled(pairs: readonly Pair[], inference: Inference): Pooled {
  return { n: pairs.length, ...measuresOf(pairs, inference), sources: sourcesOf(pairs) };
}

export function periodGains(pairs: Pair[], majority: PhaseRows["majority"], inference: Inference): PeriodGain[] {
  return [...byPeriod(pairs)].map(([evalSet, own]) => {
    const shareOf = (label: string | null): number | null =>
      label && own[0]?.row.pUp !== null ? mean(own.map(({ row }) => Number(row.label === label))) : null;
    return {
      evalSet,
      ...pooled(own, inference),
      upShare: shareOf("up"),
      majorityReward: shareOf(majority),
      metrics: metricsOf(own.flatMap(({ ours }) => ours)),
      controlMetrics: metricsOf(own.flatMap(({ theirs }) => theirs)),
    };
  });
}

/** One phase's cells. Each compares only the rows that both sides answered. */
export function cellsOf({ heldOut, period, majority }: PhaseRows, timeline: string[], inference: Inference): Cell[] {
  const order = uniq(heldOut.map(({ evalSet }) => evalSet));
  return CONTROLS.flatMap((control) =>
    periodGains(against(control, heldOut), majority, inference).map(({ evalSet, ...gain }) => ({
      evalSet,
      relation: relationOf(evalSet, period, timeline),
      control,
      ...gain,
    })),
  ).sort((a, b) => order.indexOf(a.evalSet) - order.indexOf(b.evalSet));
}

export function relationGains(
  { heldOut, period }: PhaseRows,
  timeline: string[],
  inference: Inference,
): RelationGain[] {
  return CONTROLS.flatMap((control) => {
    const pairs = against(control, heldOut);
    return RELATIONS.flatMap((relation) => {
      const own = pairs.filter(({ row }) => relationOf(row.evalSet, period, timeline) === relation);
      return own.length > 0 ? { relation, control, ...pooled(own, inference) } : [];
    });
  });
}
