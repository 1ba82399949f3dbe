// Several runs' results in plain sentences.

import { minBy, partition, sortBy } from "es-toolkit";
import type { Comparison } from "../../gain/stats/compare.js";
import { gainText, gainWithUnit } from "../../gain/stats/format.js";
import { sideOf } from "../../gain/stats/interval.js";
import { briefly, counted } from "../../support/words.js";
import { otherNotices, type RunComparison, wordingOfAll } from "../comparison.js";
import { judgedIn } from "../gain.js";
import { rankingTitle } from "../ranking.js";
import { measureText } from "./run.js";
import { costText, point, type Summary } from "./summary.js";

/** `ours` minus `theirs`, whichever way round it was taken. */
function leadOf(
  { differences }: RunComparison,
  ours: string,
  theirs: string,
): Pick<Comparison, "gain" | "interval" | "unit"> | null {
  const found = differences.find((own) => [own.ours, own.theirs].every((name) => name === ours || name === theirs));
  if (!found?.skill || found.ours === ours) return found?.skill ?? null;
  const { gain, interval, unit } = found.skill;
  return { gain: -gain, interval: [-interval[1], -interval[0]], ...(unit && { unit }) };
}

export function comparisonSummaryOf(comparison: RunComparison): Summary {
  const { entrants, commonRows, shortfalls, ranking } = comparison;
  const measured = entrants.flatMap(({ common, ...own }) => (common ? { ...own, common } : []));
  const [leader, ...others] = sortBy(measured, [({ common }) => -common.gain]);
  const rest = { shortfalls, alerts: otherNotices(comparison) };
  const first = ranking?.entrants[0]?.name;
  const choice = point(
    "Which to take",
    ranking && rankingTitle(ranking),
    first &&
      leader &&
      first !== leader.name &&
      `${leader.name} leads on the held-out rows, but picking a run by those would make its gain look larger than it is.`,
  );
  const judged = leader && judgedIn(leader.gain);
  if (!leader || !judged)
    return {
      finding: "unknown",
      title: "No verdict: these runs share no rows that can be compared",
      points: choice,
      ...rest,
    };

  const leads = others.map((own) => ({ ...own, lead: leadOf(comparison, leader.name, own.name) }));
  const [behind, level] = partition(leads, ({ lead }) => lead !== null && sideOf(lead.interval) > 0);
  const [names, gaining] = [
    (some: { name: string }[]) => briefly(some.map(({ name }) => name)),
    entrants.filter(({ gains }) => gains),
  ];
  const [second] = leads;
  const cheapest = minBy([leader, ...level], ({ cost }) => cost.deviceSeconds) ?? leader;
  const standing =
    level.length === 0 ? `${leader.name} is clearly ahead` : `${leader.name} leads, but that may be noise`;
  return {
    finding: gaining.length > 0 ? "gain" : "none",
    title:
      gaining.length > 0
        ? `${gaining.length} of ${entrants.length} runs learned. ${standing}`
        : `No gain was found in any of ${entrants.length} runs`,
    points: [
      ...point(
        "Result",
        `A run's gain is how far it beats the same model with no memory in ${measureText(judged)}, here on ${counted(commonRows, wordingOfAll(comparison).sharedRow)}.`,
        `The highest is that of ${leader.name}: ${gainWithUnit(leader.common)}, with its 95% interval in brackets.`,
        gaining.length > 0 &&
          gaining.length < entrants.length &&
          `No gain shows beyond noise for ${names(entrants.filter(({ gains }) => !gains))}.`,
      ),
      ...point(
        "Is the difference noise",
        second?.lead && `${leader.name} leads ${second.name} by ${gainText(second.lead)}.`,
        level.length > 0 && `Its lead over ${names(level)} may be noise.`,
        behind.length > 0 && `Its lead over ${names(behind)} is more than noise.`,
      ),
      ...choice,
      ...point(
        "Cost",
        `To learn and answer, ${leader.name} took ${costText(leader.cost)}.`,
        cheapest !== leader && `${cheapest.name} took ${costText(cheapest.cost)}.`,
      ),
    ],
    ...rest,
  };
}
