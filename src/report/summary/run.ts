// One chain's result in plain sentences.

import { group } from "d3-array";
import { partition, sortBy, sum, sumBy } from "es-toolkit";
import { CONTROLS } from "../../evaluate/controls/registry.js";
import type { Added } from "../../gain/measures/changes.js";
import { type Comparison, type Measures, skillOf } from "../../gain/stats/compare.js";
import { detectableText, gainFormat, gainText, gainWithUnit, scoreText, unitOf } from "../../gain/stats/format.js";
import { sideOf } from "../../gain/stats/interval.js";
import { copiedTextNote } from "../../gain/verdict/copied-text.js";
import { controlNotes } from "../../gain/verdict/notes.js";
import type { Finding } from "../../gain/verdict/verdict.js";
import type { WalkForward } from "../../gain/verdict/walk-forward.js";
import type { RunTime } from "../../store/run/records.js";
import { briefly, counted, duration, percent, settingsText } from "../../support/words.js";
import type { Cost, CostLine } from "../cost.js";
import { fastWeightsPoint } from "../fast-weights.js";
import { type Gain, judgedIn } from "../gain.js";
import { wordingOf } from "../measures.js";
import { knowledgePoints, knowledgeTable, knowledgeTitle, learningRatioText } from "./knowledge.js";
import { episodePoints, probePoints, retentionPoints } from "./stages.js";
import { costText, intervalSentence, natsPoint, type Point, point, type Summary } from "./summary.js";

const MOST_ALERTS = 6;

const TITLES: Record<Exclude<Finding, "unknown">, string> = {
  gain: "The chain learned: it beats the same model with no memory",
  loss: "The chain did harm: it is behind the same model with no memory",
  none: "No gain was found over the same model with no memory",
  format: "No gain was found beyond learning the form of an answer",
  prior: "No gain was found beyond learning which answer is commonest",
};

/** Names the measure, and says what it is. */
export function measureText({ loss, labelled, formatAside }: Measures): string {
  if (loss) return "loss (how badly it predicts the text, so less is better)";
  if (formatAside && !labelled) return "share of right answers (in whatever format)";
  return labelled ? "balanced accuracy (its share of right answers, averaged over the labels)" : "mean reward";
}

function resultPoint(gain: Gain, judged: WalkForward, skill: Comparison): Point[] {
  const sides = judged.periods.flatMap(({ metrics, controlMetrics }) => [metrics, controlMetrics]);
  const hasUnparsed = judged.labelled && sides.some(({ unparsed }) => unparsed > 0);
  return point(
    "Result",
    `The gain is ${gainFormat(skill)(skill.gain)}${unitOf(skill)}${gain.copiedText ? ", on new text" : ""}.`,
    `On ${counted(judged.n, "row")} ${wordingOf(gain).rowsFrom}, the chain's ${measureText(judged)} is ${scoreText(skill.reward, skill)}.`,
    `That of the stateless model, which has no memory, is ${scoreText(skill.controlReward, skill)}.`,
    hasUnparsed && "An answer that names no label counts as the label that the model found likeliest.",
  );
}

function certaintyPoint({ verdict, runs }: Gain, rows: number, skill: Comparison): Point[] {
  const smallest = detectableText(skill);
  const power = smallest
    ? `With ${counted(rows, "row")}, a real gain below about ${smallest} would often be missed.`
    : "There are too few rows to show any gain.";
  return point(
    "How sure",
    sideOf(skill.interval) > 0 && verdict.finding !== "gain"
      ? `The difference of ${gainText(skill)} doesn't count: the chain gives one answer to nearly everything, and the stateless model merely does worse than that.`
      : intervalSentence(skill),
    sideOf(skill.interval) === 0 && power,
    runs > 1 && `It allows for the spread between ${runs} training seeds.`,
    verdict.variants > 1 && `It is widened for the ${verdict.variants} variants that were tried.`,
  );
}

type Addition = Added & { name: string };

/** Names the next in rank, if its interval overlaps the leader's. */
function rivalText([leader, ...others]: Addition[], deed: string): string | undefined {
  const rival =
    leader && others.find(({ interval: [low, high] }) => low <= leader.interval[1] && high >= leader.interval[0]);
  return rival && `That is within noise of ${rival.name}, at ${gainWithUnit(rival)}, so either may have ${deed}.`;
}

export function phasePoint({ phases, copiedText }: Pick<Gain, "phases" | "copiedText">): Point[] {
  const additions = phases.flatMap(({ name, added }) => (added ? { name, ...added } : []));
  if (phases.length < 2 || additions.length === 0) return [];
  const ascending = sortBy(additions, ["gain"]);
  const descending = ascending.toReversed();
  const best = descending.find(({ helped }) => helped);
  const harmful = ascending.filter(({ interval }) => sideOf(interval) < 0);
  const [worst] = harmful;
  const rows = copiedText ? "the new text held out of its period and later ones" : "all held-out rows";
  const start = best?.name === phases[0]?.name ? "the model that the chain started from" : "the state before it";
  return point(
    "Which phase",
    best
      ? `${best.name} added most: ${gainWithUnit(best)} over ${start}, on ${rows}.`
      : `No single phase added more than noise to the state before it, on ${rows}.`,
    best && rivalText([best, ...descending.filter((other) => other !== best)], "helped more"),
    worst && `${worst.name} did ${harmful.length > 1 ? "most " : ""}harm: ${gainWithUnit(worst)}.`,
    rivalText(harmful, "done more harm"),
  );
}

function costPoint(costs: CostLine[], time: RunTime | undefined, { knowledge }: Gain): Point[] {
  const total = (lines: CostLine[]): Cost => ({
    tokens: sumBy(lines, ({ tokens }) => tokens),
    deviceSeconds: sumBy(lines, ({ deviceSeconds }) => deviceSeconds),
    money: lines.some(({ money }) => money !== null) ? sum(lines.map(({ money }) => money ?? 0)) : null,
  });
  const [learning, rest] = partition(costs, ({ purpose }) => purpose === "learning" || purpose === "reflecting");
  return point(
    "Cost",
    learning.length > 0 && `Learning took ${costText(total(learning))}.`,
    learning.length > 0 && knowledge && learningRatioText(knowledge),
    rest.length > 0 && `Evaluation took ${costText(total(rest))}.`,
    time &&
      `The device was training or evaluating for ${percent(time.busySeconds / time.wallSeconds)} of the run's ${duration(time.wallSeconds)}.`,
  );
}

function choicePoint({ phases }: Gain): Point[] {
  const choosers = phases.filter(({ chosen }) => chosen && Object.keys(chosen).length > 0);
  const choices = [...group(choosers, ({ chosen }) => settingsText(chosen ?? {}))].map(([settings, alike]) => {
    const names = alike.map(({ name }) => name);
    return `${briefly(names, 3)} chose ${settings}`;
  });
  return point(
    "Choices",
    choices.length > 0 &&
      `On validation rows, ${choices.slice(0, 4).join("; ")}${choices.length > 4 ? "; and more" : ""}.`,
  );
}

function titleOf({ finding, headline }: Gain["verdict"], knowledge: Gain["knowledge"]): string {
  if (finding === "unknown") return headline;
  return finding === "gain" && knowledge ? knowledgeTitle(knowledge) : TITLES[finding];
}

export function summaryOf(gain: Gain, costs: CostLine[] = [], time?: RunTime): Summary {
  const { verdict, shortfalls, alerts } = gain;
  const judged = judgedIn(gain);
  const skill = judged && skillOf(judged);
  const knowledge = gain.knowledge?.read.length ? gain.knowledge : undefined;
  const result = judged && skill ? [...resultPoint(gain, judged, skill), ...certaintyPoint(gain, judged.n, skill)] : [];
  const more = alerts.length - MOST_ALERTS + 1;
  return {
    finding: verdict.finding,
    title: titleOf(verdict, knowledge),
    shortfalls,
    ...(knowledge && { table: knowledgeTable(knowledge) }),
    points: [
      ...(knowledge ? knowledgePoints(knowledge) : result),
      ...natsPoint(gain.phases.some(({ cells }) => cells.some(({ loss }) => loss))),
      ...point("Copied text", gain.copiedText && copiedTextNote(gain.copiedText)),
      ...episodePoints(gain),
      ...retentionPoints(gain, wordingOf(gain).period.toLowerCase()),
      ...probePoints(gain),
      ...phasePoint(gain),
      ...fastWeightsPoint(gain),
      ...point("Other controls", ...(judged && !knowledge ? controlNotes(judged, CONTROLS) : [])),
      ...choicePoint(gain),
      ...costPoint(costs, time, gain),
    ],
    alerts: more > 1 ? [...alerts.slice(0, MOST_ALERTS - 1), `${more} more such notes are among the details.`] : alerts,
  };
}

/** The verdict's notes that a summary doesn't say in the same words. */
export function notesBeyond({ shortfalls, alerts, points }: Summary, { verdict }: Gain): string[] {
  const said = [...shortfalls, ...alerts, ...points.map(({ text }) => text)];
  return verdict.notes.filter((note) => !said.some((text) => text.includes(note)));
}
