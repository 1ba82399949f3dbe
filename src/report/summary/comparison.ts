// Several runs' results in plain sentences.

import { difference, minBy, partition, sortBy } from "es-toolkit";
import { gainText, gainWithUnit } from "../../gain/stats/format.js";
import { type Interval, sideOf } from "../../gain/stats/interval.js";
import { briefly, counted } from "../../support/words.js";
import { type RunComparison, wordingOfAll } from "../comparison.js";
import { judgedIn } from "../gain.js";
import { rankingTitle } from "../ranking.js";
import { measureText } from "./run.js";
import { costText, natsPoint, point, type Summary } from "./summary.js";

/** The run `leader` minus the run `other`, whichever of them was the treatment. */
function leadOf({ differences }: RunComparison, leader: string, other: string) {
  const contrast = differences.find(({ ours, theirs }) =>
    [ours, theirs].every((name) => [leader, other].includes(name)),
  );
  if (!contrast?.skill || contrast.ours === leader) return contrast?.skill ?? null;
  const { gain, interval } = contrast.skill;
  return { ...contrast.skill, gain: -gain, interval: [-interval[1], -interval[0]] satisfies Interval };
}

export function comparisonSummaryOf(comparison: RunComparison): Summary {
  const { entrants, commonRows, shortfalls, notices, ranking } = comparison;
  const measured = entrants.flatMap(({ common, ...entrant }) => (common ? { ...entrant, common } : []));
  const [leader, ...others] = sortBy(measured, [({ common }) => -common.gain]);
  const rest = { shortfalls, alerts: difference(notices, shortfalls) };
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

  const leads = others.map((entrant) => ({ ...entrant, lead: leadOf(comparison, leader.name, entrant.name) }));
  const [behind, tied] = partition(leads, ({ lead }) => lead !== null && sideOf(lead.interval) > 0);
  const names = (runs: { name: string }[]) => briefly(runs.map(({ name }) => name));
  const gaining = entrants.filter(({ gains }) => gains);
  const [second] = leads;
  const cheapest = minBy([leader, ...tied], ({ cost }) => cost.tokens) ?? leader;
  const standing =
    tied.length === 0 ? `${leader.name} is clearly ahead` : `${leader.name} leads, but that may be noise`;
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
        tied.length > 0 && `Its lead over ${names(tied)} may be noise.`,
        behind.length > 0 && `Its lead over ${names(behind)} is more than noise.`,
      ),
      ...natsPoint(Boolean(leader.common.unit)),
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
