// Results as text for a terminal.

import { type Comparison, skillOf } from "../gain/compare.js";
import { sideOf } from "../gain/interval.js";
import { CONTROLS } from "../gain/prediction.js";
import { count, duration, table, withInterval } from "../support/words.js";
import { type RunComparison, wordingOfAll } from "./comparison.js";
import { type Gain, wordingOf } from "./gain.js";

export function marked(comparison: Comparison | null): string {
  if (!comparison) return "n/a";
  return withInterval(comparison.gain, comparison.interval) + (sideOf(comparison.interval) === 0 ? "" : "*");
}

/** One table for each control, and then the verdict. */
export function gainTable(gain: Gain): string {
  const [{ phases, verdict }, { period, caveat }] = [gain, wordingOf(gain)];
  const labelled = phases.some(({ cells }) => cells.some((cell) => cell.labelled));
  const header = [
    "phase",
    period.toLowerCase(),
    "",
    "n",
    "reward",
    "control",
    "gain",
    labelled ? "balanced gain, format aside" : "",
  ];
  const sections = CONTROLS.flatMap((control) => {
    const rows = phases.flatMap(({ name, cells, unavailable }) => [
      ...cells
        .filter((cell) => cell.control === control)
        .map((cell) => [
          ...[name, cell.evalSet, cell.relation, String(cell.n), cell.reward.toFixed(2), cell.controlReward.toFixed(2)],
          ...[marked(cell), cell.labelled ? marked(skillOf(cell)) : ""],
        ]),
      ...(control === "stateless" ? unavailable.map((evalSet) => [name, evalSet, "unavailable"]) : []),
    ]);
    return rows.length > 0 ? `Gain against ${control}\n${table([header, ...rows])}` : [];
  });
  const key = `In brackets: paired 95% intervals. * excludes zero, as one in twenty does by chance.${caveat && ` Current periods are ${caveat}.`}`;
  return [...sections, key, [verdict.headline, ...verdict.notes.map((note) => `- ${note}`)].join("\n")].join("\n\n");
}

export function entrantRows({ entrants }: RunComparison): string[][] {
  const priced = entrants.some(({ cost }) => cost.money !== null);
  return [
    ["run", "seeds", "reward", "stateless", "gain", "tokens", "device time", ...(priced ? ["money"] : []), "frontier"],
    ...entrants.map(({ name, common, cost, onFrontier, gain }) => [
      ...[
        name,
        String(gain.runs),
        common?.reward.toFixed(2) ?? "n/a",
        common?.controlReward.toFixed(2) ?? "n/a",
        marked(common),
      ],
      ...[count(cost.tokens), duration(cost.deviceSeconds), ...(priced ? [cost.money?.toFixed(2) ?? ""] : [])],
      (["gain", "reward"] as const).filter((value) => onFrontier[value]).join(", "),
    ]),
  ];
}

export function differenceRows(comparison: RunComparison): string[][] {
  const [{ differences }, { plain, skill: measure }] = [comparison, wordingOfAll(comparison)];
  return [
    ["run", "minus", "n", plain.toLowerCase(), measure.toLowerCase()],
    ...differences.map(({ ours, theirs, n, accuracy, skill }) => [
      ours,
      theirs,
      count(n),
      marked(accuracy),
      marked(skill),
    ]),
  ];
}

export function comparisonTable(comparison: RunComparison): string {
  const { rows, skill } = wordingOfAll(comparison);
  return [
    `${rows}, on ${count(comparison.commonRows)} shared rows. ${skill}\n${table(entrantRows(comparison))}`,
    ...(comparison.differences.length > 0 ? [`Paired differences\n${table(differenceRows(comparison))}`] : []),
    [
      "In brackets: 95% intervals that allow for the number of runs or pairs. * excludes zero.",
      ...comparison.notices,
    ].join("\n"),
  ].join("\n\n");
}
