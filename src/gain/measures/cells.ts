import { uniq } from "es-toolkit";
import { grouped } from "../../support/lists.js";
import { type Chain, type PhaseRows, RELATIONS, type Relation, relationOf } from "../chain.js";
import { type ByLabel, countsByLabel, ofLabel, sharesOf } from "../labels.js";
import { against, byPeriod, type Pair } from "../pairs.js";
import { type Control, classesOf, hasLabels } from "../prediction.js";
import { type Measures, measuresOf } from "../stats/compare.js";
import type { IntervalOptions } from "../stats/interval.js";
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

/** One phase's result on one held-out set, against one control. */
export interface CellGain extends PeriodGain {
  relation: Relation;
  control: Control;
}

/** A phase's cells of one relation and control, pooled. */
export interface RelationGain extends Pooled {
  relation: Relation;
  control: Control;
}

export function pooled(pairs: readonly Pair[], options: IntervalOptions): Pooled {
  return { n: pairs.length, ...measuresOf(pairs, options), sources: sourcesOf(pairs) };
}

export function periodGains(pairs: Pair[], majority: PhaseRows["majority"], options: IntervalOptions): PeriodGain[] {
  return [...byPeriod(pairs)].map(([evalSet, period]) => {
    const rows = period.map(({ row }) => row);
    const labels = rows.map(({ label }) => label);
    const labelShares = rows.every(hasLabels) ? sharesOf(countsByLabel(classesOf(rows), labels)) : null;
    return {
      evalSet,
      ...pooled(period, options),
      labelShares,
      majorityReward: labelShares && majority !== null ? ofLabel(labelShares, majority) : null,
      collapsed: (period.length >= COLLAPSE.rows && collapsesIn(period).find(Boolean)) || null,
      metrics: metricsOf(period.flatMap(({ treatment }) => treatment)),
      controlMetrics: metricsOf(period.flatMap(({ control }) => control)),
    };
  });
}

/** One phase's cells. Each compares only the rows that both sides answered. */
export function cellsOf(
  { heldOut, period, majority }: PhaseRows,
  { timeline, controls }: Pick<Chain, "timeline" | "controls">,
  options: IntervalOptions,
): CellGain[] {
  const order = uniq(heldOut.map(({ evalSet }) => evalSet));
  return controls
    .flatMap(({ name: control }) =>
      periodGains(against(control, heldOut), majority, options).map(({ evalSet, ...gain }) => ({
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
  options: IntervalOptions,
): RelationGain[] {
  return controls.flatMap(({ name: control }) => {
    const byRelation = grouped(against(control, heldOut), ({ row }) => relationOf(row.evalSet, period, timeline));
    return RELATIONS.flatMap((relation) => {
      const pairs = byRelation.get(relation);
      return pairs ? { relation, control, ...pooled(pairs, options) } : [];
    });
  });
}
