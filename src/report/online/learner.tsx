// What a served learner's feedback shows.

import { sumBy, uniq } from "es-toolkit";
import { type Memory, memoryText } from "../../core/memory.js";
import { filingColumnsOf } from "../../gain/filing-columns.js";
import { pooled } from "../../gain/measures/cells.js";
import type { OnlineGain } from "../../gain/measures/curves.js";
import type { Arm, Row } from "../../gain/prediction.js";
import { FEEDBACK_KINDS, type FeedbackKind } from "../../learn/method.js";
import type { LearnerFolder } from "../../store/learners/folder.js";
import { type FeedbackRecord, isStanding } from "../../store/learners/records.js";
import { cell, count, counted, informative, signed, withInterval } from "../../support/words.js";
import { type Cost, costCells, totalCost } from "../cost.js";
import { costText, intervalSentence, point } from "../summary/summary.js";
import { findingOf, leadOf, type OnlineSummary, titleOf, withoutPhases } from "./summary.js";

const SHOWN_FEEDBACK = 500;
const SHOWN_CHARACTERS = 200;

export interface LearnerStatus {
  name: string;
  method: string;
  /** The state that the learner began from. */
  model: string;
  replies: number;
  feedback: number;
  /** How many feedbacks had each kind. */
  kinds: Record<FeedbackKind, number>;
  /** `measuring` is the stateless model's replies. */
  cost: Record<"answering" | "learning" | "measuring", Cost>;
  /** The gain on the replies that got a right answer. */
  online: OnlineGain | null;
}

/** The same prompt is often corrected again and again, and those replies aren't independent. */
function gainOf(feedback: FeedbackRecord[]): OnlineGain | null {
  const pairs = feedback.flatMap(({ prompt: id, answer = "", output, scores }) => {
    if (!scores) return [];
    const row = (arm: Arm, said: string, reward: number): Row => ({
      ...{ id, evalSet: "feedback", arm, label: answer, output: said, answer: said },
      ...filingColumnsOf({}),
      ...{ parsed: 1, likelier: null, pLabel: null, reward, run: 0 },
    });
    const stateful = row("stateful", output, scores.stateful);
    const stateless = row("stateless", scores.statelessOutput, scores.stateless);
    return { row: stateful, treatment: [stateful], control: [stateless] };
  });
  const gainAt = feedback.flatMap(({ scores }) => (scores ? scores.stateful - scores.stateless : []));
  return pairs.length > 0 ? { ...pooled(pairs, { clusterOf: ({ id }) => id }), gainAt } : null;
}

export async function learnerStatus(
  folder: LearnerFolder,
  pricePerHour?: number,
  knownFeedback?: FeedbackRecord[],
): Promise<LearnerStatus> {
  const { name, settings, model } = await folder.readRecord();
  const replies = await folder.readCosts();
  const feedback = knownFeedback ?? (await folder.readFeedback());
  const steps = feedback.flatMap((record) =>
    record.steps.map(({ tokens, seconds }) => ({ tokens, deviceSeconds: seconds })),
  );
  const measuring = feedback.flatMap((record) => record.measuring ?? []);
  const countOf = (kind: FeedbackKind) => [kind, sumBy(feedback, (record) => Number(record[kind] !== undefined))];
  return {
    name,
    method: settings.method,
    model: model.source,
    replies: replies.length,
    feedback: feedback.length,
    kinds: Object.fromEntries(FEEDBACK_KINDS.map(countOf)),
    cost: {
      answering: totalCost(replies, pricePerHour),
      learning: totalCost(steps, pricePerHour),
      measuring: totalCost(measuring, pricePerHour),
    },
    online: gainOf(feedback),
  };
}

export function learnerHeadline({ online }: LearnerStatus): string {
  if (!online) return "No verdict: no feedback has given a right answer to measure by";
  return `${leadOf(findingOf(online.interval))} on ${counted(online.n, "correction")}: ${withInterval(online.gain, online.interval)}`;
}

export function costRows({ cost }: LearnerStatus): string[][] {
  const hasMoney = cost.learning.money !== null;
  return [
    ["Work", "Tokens", "Device time", ...(hasMoney ? ["Money"] : [])],
    ...Object.entries(cost).map(([work, spent]) => [work, ...costCells(spent, 4)]),
  ];
}

export async function learnerSummary(folder: LearnerFolder, pricePerHour: number | undefined): Promise<OnlineSummary> {
  const history = await folder.readHistory();
  const feedback = history.filter(isStanding);
  const status = await learnerStatus(folder, pricePerHour, feedback);
  const { name, method, model, replies, online } = status;
  const prompts = uniq(feedback.flatMap(({ scores, prompt }) => (scores ? prompt : []))).length;
  const idle = feedback.filter(({ shortfall }) => shortfall);
  const about = `${name} learns by ${method}, from ${model}. It has given ${count(replies)} ${replies === 1 ? "reply" : "replies"}, and had feedback ${counted(feedback.length, "time")}.`;
  const tally =
    online &&
    `It was right ${counted(online.reward * online.n, "time")} before being told, and the stateless model, which has no memory, ${counted(online.controlReward * online.n, "time")}.`;
  const independence =
    online &&
    `The interval rests on ${counted(prompts, "different prompt")}, since replies to one prompt aren't independent.`;
  const alerts = idle[0]
    ? [`${counted(idle.length, "feedback")} taught nothing. With the first, ${idle[0].shortfall}.`]
    : [];
  const notes = [about, tally ?? [], independence ?? [], ...alerts].flat();
  const finding = findingOf(online?.interval);
  const title = online ? titleOf(finding, name) : learnerHeadline(status);
  const points = [
    ...point(
      "Result",
      online &&
        `The gain is ${signed(online.gain)}, over the ${counted(online.n, "time")} that it was given a right answer.`,
      tally,
    ),
    ...point("How sure", online && intervalSentence(online), independence),
    ...point("What it is", about),
    ...point(
      "Cost",
      `Learning took ${costText(status.cost.learning)}.`,
      `Answering took ${costText(status.cost.answering)}.`,
    ),
  ];
  const rows = feedback.map(({ t, time, question, output, answer, reward, text, scores }) => ({
    ...{ t, time, question, output, answer, reward, text, statelessOutput: scores?.statelessOutput },
    gain: scores && scores.stateful - scores.stateless,
  }));
  const brief = (text: string | number | undefined): string => cell(String(text ?? ""), SHOWN_CHARACTERS);
  // The server may have gone on to a later state since the feedback was read.
  const state = await folder.readSnapshot<{ memory: Memory }>(history.length).catch(() => undefined);
  const memory = memoryText(state?.memory ?? {});
  return {
    name,
    opening: { finding, title, shortfalls: [], points, alerts },
    gain: { ...withoutPhases(finding, learnerHeadline(status), notes), online },
    unit: "Replies with a right answer",
    gainAt: online?.gainAt ?? [],
    tables: {
      Feedback: {
        lead: `The latest comes first. This shows ${count(SHOWN_FEEDBACK)} at most, and charts/rows.csv has them all.`,
        rows: informative([
          ["t", "Last message", "Reply", "Stateless reply", "Right answer", "Reward", "Text", "Gain"],
          ...rows
            .slice(-SHOWN_FEEDBACK)
            .reverse()
            .map((row) => [
              ...[row.t, row.question, row.output, row.statelessOutput, row.answer, row.reward, row.text].map(brief),
              row.gain === undefined ? "" : signed(row.gain, 0),
            ]),
        ]),
      },
      Cost: {
        lead: "Measuring is the stateless model's replies. Loading and saving are not counted.",
        rows: costRows(status),
      },
    },
    rows,
    more: memory ? [{ id: "memory", title: "Memory", body: <pre>{memory}</pre> }] : [],
  };
}
