import { uniq } from "es-toolkit";
import { grouped } from "../../support/lists.js";
import { type Chain, type PhaseRows, RELATIONS, type Relation, relationOf } from "../chain.js";
import { type ByLabel, countsByLabel, ofLabel, sharesOf } from "../labels.js";
import { against, byPeriod, type Pair } from "../pairs.js";
import { type Control, classesOf, hasLabels } from "../prediction.js";
import { type Measures, measuresOf } from "../stats/compare.js";
import type { IntervalOptions } from "../stats/inference.js";
import { COLLAPSE, collapsesIn } from "./collapse.js";
import { type Metrics, metricsOf } from "./metrics.js";
import { type Sources, sourcesOf } from "./sources.js";

export interface Pooled extends Measures {
  n: number;
  sources: Sources;
}

export interface PeriodGain extends Pooled {
  evalSet: string;
  /** Each class's share of the rows. Null where answers aren't labels. */
  labelShares: ByLabel | null;
  /** The accuracy of always giving the commonest label of the phase's training rows. */
  majorityReward: number | null;
  /** The one answer that the chain gives to nearly all of these rows, if it has collapsed in any of its runs. */
  collapsed: string | null;
  metrics: Metrics;
  controlMetrics: Metrics;
}

export interface CellGain extends PeriodGain {
  relation: Relation;
  control: Control;
}

/** A phase's cells of one relation and control, as one. */
export interface RelationGain extends Pooled {
  relation: Relation;
  control: Control;
}

export function pooled(pairs: readonly Pair[], inference: IntervalOptions): Pooled {
  return { n: pairs.length, ...measuresOf(pairs, inference), sources: sourcesOf(pairs) };
}

export function periodGains(pairs: Pair[], majority: PhaseRows["majority"], inference: IntervalOptions): PeriodGain[] {
  return [...byPeriod(pairs)].map(([evalSet, own]) => {
    const rows = own.map(({ row }) => row);
    const labels = rows.map(({ label }) => label);
    const labelShares = rows.every(hasLabels) ? sharesOf(countsByLabel(classesOf(rows), labels)) : null;
    return {
      evalSet,
      ...pooled(own, inference),
      labelShares,
      majorityReward: labelShares && majority !== null ? ofLabel(labelShares, majority) : null,
      collapsed: (own.length >= COLLAPSE.rows && collapsesIn(own).find(Boolean)) || null,
      metrics: metricsOf(own.flatMap(({ ours }) => ours)),
      controlMetrics: metricsOf(own.flatMap(({ theirs }) => theirs)),
    };
  });
}

/** One phase's cells. Each compares only the rows that both sides answered. */
export function cellsOf(
  { heldOut, period, majority }: PhaseRows,
  { timeline, controls }: Pick<Chain, "timeline" | "controls">,
  inference: IntervalOptions,
): CellGain[] {
  const order = uniq(heldOut.map(({ evalSet }) => evalSet));
  return controls
    .flatMap(({ name: control }) =>
      periodGains(against(control, heldOut), majority, inference).map(({ evalSet, ...gain }) => ({
        evalSet,
        relation: relationOf(evalSet, period, timeline),
        control,
        ...gain,
      })),
    )
    .sort((a, b) => order.indexOf(a.evalSet) - order.indexOf(b.evalSet));
}

export function relationGains(
  { heldOut, period }: PhaseRows,
  { timeline, controls }: Pick<Chain, "timeline" | "controls">,
  inference: IntervalOptions,
): RelationGain[] {
  return controls.flatMap(({ name: control }) => {
    const byRelation = grouped(against(control, heldOut), ({ row }) => relationOf(row.evalSet, period, timeline));
    return RELATIONS.flatMap((relation) => {
      const own = byRelation.get(relation);
      return own ? { relation, control, ...pooled(own, inference) } : [];
    });
  });
}
