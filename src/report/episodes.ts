// Episodes in tables and a chart, for one run or several.

import { group } from "d3-array";
import { sumBy, uniq } from "es-toolkit";
import { FAILURES } from "../gain/episode-record.js";
import type { EpisodeGain, PassRate } from "../gain/measures/episodes.js";
import { gainText } from "../gain/stats/format.js";
import { count } from "../support/words.js";
import type { Figure } from "./charts/figure.js";
import { byPhase, number } from "./charts/parts.js";

export const PASS_RATES = "Pass rate on held-out cases";
const STATELESS = "stateless";

/** Each phase of a run, or the last state of each of several runs. */
export type Players = { name: string; episodes?: EpisodeGain[] | undefined }[];

export function lastStatesOf(runs: { name: string; gain: { phases: Players } }[]): Players {
  return runs.map(({ name, gain }) => ({ name, episodes: gain.phases.at(-1)?.episodes }));
}

function rateText({ rate, interval }: PassRate): string {
  return `${rate.toFixed(2)} (${interval.map((edge) => edge.toFixed(2)).join(" to ")})`;
}

/** Leaves out the column of tasks where no case is a chain. */
function tableOf(header: string[], rows: string[][]): string[][] {
  const isUsed = header.map((_, column) => rows.some((row) => row[column] !== ""));
  return rows.length > 0 ? [header, ...rows].map((row) => row.filter((_, column) => isUsed[column])) : [];
}

export function passRateRows(players: Players): string[][] {
  const rows = players.flatMap(({ name, episodes = [] }) =>
    episodes.map(({ evalSet, length, n, stateful, stateless, gain }) => [
      ...[name, evalSet, String(length ?? ""), count(n)],
      ...[rateText(stateful), rateText(stateless), gainText(gain)],
    ]),
  );
  return tableOf(["after", "stage", "tasks", "n", "chain", STATELESS, "gain"], rows);
}

/** The stateless agent comes first, and once. */
function agentsOf(players: Players): { agent: string; own: EpisodeGain; rates: PassRate }[] {
  const stateless = (players.find(({ episodes }) => episodes)?.episodes ?? []).map((own) => ({
    agent: STATELESS,
    own,
    rates: own.stateless,
  }));
  return [
    ...stateless,
    ...players.flatMap(({ name, episodes = [] }) => episodes.map((own) => ({ agent: name, own, rates: own.stateful }))),
  ];
}

export function failureRows(players: Players): string[][] {
  const rows = agentsOf(players).map(({ agent, own: { evalSet, length }, rates: { episodes, failures } }) => {
    const byTask = [...group(failures, ({ task }) => task)].flatMap(([task, own]) =>
      task === null ? [] : `${count(sumBy(own, (failure) => failure.episodes))} at task ${task}`,
    );
    const counts = FAILURES.map((reason) => count(sumBy(failures, (own) => (own.why === reason ? own.episodes : 0))));
    return [agent, evalSet, String(length ?? ""), count(episodes), ...counts, byTask.join(", ")];
  });
  return tableOf(["agent", "stage", "tasks", "episodes", ...FAILURES, "failed"], rows);
}

export function passRateFigure(players: Players): Figure {
  const all = agentsOf(players);
  // A stage is named only where the length doesn't tell its cases from another's.
  const stagesAt = group(all, ({ own }) => own.length);
  const nameOf = ({ evalSet, length }: EpisodeGain): string => {
    const isShared = uniq(stagesAt.get(length)?.map(({ own }) => own.evalSet) ?? []).length > 1;
    return length === null ? evalSet : `${isShared ? `${evalSet}, ` : ""}${length} ${length === 1 ? "task" : "tasks"}`;
  };
  const rows = all.map(
    ({
      agent,
      own,
      rates: {
        rate,
        interval: [low, high],
      },
    }) => ({ agent, cases: nameOf(own), n: own.n, rate, low, high }),
  );
  const axes = { place: "cases", value: { ...number("rate", "Pass rate"), scale: { domain: [0, 1] } } };
  const spec = byPhase(
    uniq(rows.map(({ cases }) => cases)),
    "agent",
    uniq(rows.map(({ agent }) => agent)),
    null,
    {},
    axes,
  );
  return { name: "pass-rate", title: `${PASS_RATES}: with 95% intervals`, rows, spec };
}
