// Episodes in tables and a chart, for one run or several.

import { group } from "d3-array";
import { sumBy } from "es-toolkit";
import { FAILURES } from "../gain/episode-record.js";
import type { EpisodeGain, PassRate } from "../gain/measures/episodes.js";
import { gainText } from "../gain/stats/format.js";
import { count, informative } from "../support/words.js";
import type { Figure } from "./charts/figure.js";
import { category, intervalChart, number } from "./charts/parts.js";

export const PASS_RATES = "Pass rate on held-out cases";
const STATELESS = "stateless";

/** Each phase of a run, or the last state of each of several runs. */
export type Agents = { name: string; episodes?: EpisodeGain[] | undefined }[];

export function lastStatesOf(runs: { name: string; gain: { phases: Agents } }[]): Agents {
  return runs.map(({ name, gain }) => ({ name, episodes: gain.phases.at(-1)?.episodes }));
}

function rateText({ rate, interval }: PassRate): string {
  return `${rate.toFixed(2)} (${interval.map((edge) => edge.toFixed(2)).join(" to ")})`;
}

/** Leaves out empty columns, such as that of tasks where no case is a chain. */
function tableOf(header: string[], rows: string[][]): string[][] {
  return rows.length > 0 ? informative([header, ...rows]) : [];
}

export function passRateRows(agents: Agents): string[][] {
  const rows = agents.flatMap(({ name, episodes = [] }) =>
    episodes.map(({ evalSet, length, n, stateful, stateless, gain }) => [
      ...[name, evalSet, String(length ?? ""), count(n)],
      ...[rateText(stateful), rateText(stateless), gainText(gain)],
    ]),
  );
  return tableOf(["after", "stage", "tasks", "n", "chain", STATELESS, "gain"], rows);
}

/** One entry for each agent and set of cases. The stateless agent comes first, and once. */
function passRatesOf(agents: Agents): (PassRate & { agent: string; cases: EpisodeGain })[] {
  const firstPlayed = agents.find(({ episodes }) => episodes)?.episodes ?? [];
  return [
    ...firstPlayed.map((cases) => ({ agent: STATELESS, cases, ...cases.stateless })),
    ...agents.flatMap(({ name, episodes = [] }) =>
      episodes.map((cases) => ({ agent: name, cases, ...cases.stateful })),
    ),
  ];
}

export function failureRows(agents: Agents): string[][] {
  const total = (failures: PassRate["failures"]): string => count(sumBy(failures, ({ episodes }) => episodes));
  const rows = passRatesOf(agents).map(({ agent, cases, episodes, failures }) => {
    const byTask = [...group(failures, ({ task }) => task)].flatMap(([task, atTask]) =>
      task === null ? [] : `${total(atTask)} at task ${task}`,
    );
    const counts = FAILURES.map((reason) => total(failures.filter(({ why }) => why === reason)));
    return [agent, cases.evalSet, String(cases.length ?? ""), count(episodes), ...counts, byTask.join(", ")];
  });
  return tableOf(["agent", "stage", "tasks", "episodes", ...FAILURES, "failed"], rows);
}

export function passRateFigure(agents: Agents): Figure {
  const passRates = passRatesOf(agents);
  function nameOf({ evalSet, length }: EpisodeGain): string {
    if (length === null) return evalSet;
    // A stage is named only where the length doesn't tell its cases from another stage's.
    const isShared = passRates.some(({ cases }) => cases.length === length && cases.evalSet !== evalSet);
    return `${isShared ? `${evalSet}, ` : ""}${length} ${length === 1 ? "task" : "tasks"}`;
  }
  const rows = passRates.map(({ agent, cases, rate, interval: [low, high] }) => {
    return { agent, cases: nameOf(cases), n: cases.n, rate, low, high };
  });
  const spec = intervalChart({
    x: category("cases", rows),
    y: { ...number("rate", "Pass rate"), scale: { domain: [0, 1] } },
    series: category("agent", rows),
  });
  return { name: "pass-rate", title: `${PASS_RATES}: with 95% intervals`, rows, spec };
}
