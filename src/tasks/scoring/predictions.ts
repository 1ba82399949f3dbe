// From answers and the truth to predictions.

import { mapValues, mean, meanBy } from "es-toolkit";
import { questionIn } from "../../core/chat/messages.js";
import type { ChatLine } from "../../core/rows.js";
import type { Scoring } from "../../core/scoring.js";
import type { Answer } from "../../core/task.js";
import { filingColumnsOf } from "../../gain/filing-columns.js";
import { byLabel, countsByLabel } from "../../gain/labels.js";
import type { Arm, Prediction } from "../../gain/prediction.js";
import { at } from "../../support/lists.js";
import { votesOfItems } from "../filings/item-votes.js";
import { formatAsideJudge } from "./format-aside.js";
import { type Judge, type Marked, vote } from "./scorer.js";

export function predictionOf(
  {
    truth,
    outputs,
    judged,
    shares,
    pLabel,
    loss,
    split,
    lossByPosition,
    items,
    episodes,
    formatFree,
    question,
    tokens,
  }: Marked,
  labels: string[] | null,
  evalSet: string,
  arm: Arm,
): Prediction {
  const length = truth.case?.length;
  const answers = judged.map(({ answer }) => answer);
  const probabilities = shares && labels ? byLabel(labels, (_, position) => at(shares, position)) : undefined;
  const counts = labels && countsByLabel(labels, answers);
  const unjudged = judged.filter(({ isUnjudged }) => isUnjudged).length;
  return {
    id: truth.id,
    ...filingColumnsOf(truth),
    ...(truth.document && { document: truth.document }),
    evalSet,
    arm,
    label: truth.label ?? "",
    output: outputs[0] ?? "",
    ...(outputs.length > 1 && {
      outputs,
      ...(counts && { said: mapValues(counts, (count) => count / outputs.length) }),
    }),
    answer: vote(answers, labels),
    parsed: loss === undefined ? meanBy(answers, (answer) => Number(answer !== null)) : 1,
    likelier: (shares && labels?.[shares.indexOf(Math.max(...shares))]) ?? null,
    ...(probabilities && { probabilities }),
    pLabel: pLabel ?? null,
    ...(loss !== undefined && { loss }),
    ...(split && { split }),
    ...(lossByPosition && { lossByPosition }),
    reward: loss === undefined ? meanBy(judged, ({ reward }) => reward) : Math.exp(-loss),
    ...(formatFree !== undefined && { formatFree }),
    ...(tokens && { question, tokens }),
    ...(unjudged > 0 && { unjudged }),
    ...(items && { items }),
    ...(episodes && { episodes, ...(Number.isInteger(length) && { length }) }),
  };
}

export async function predictionsOf(
  truths: Marked["truth"][],
  answers: Answer[],
  scoring: Scoring,
  evalSet: string,
  arm: Arm,
  judge: Judge,
): Promise<Prediction[]> {
  const marked: Marked[] = [];
  const labels = truths.map(({ label = "" }) => label);
  const hasAnswer = scoring.formatAside && scoring.scorer !== "loss" && formatAsideJudge(scoring, labels);
  for (const [row, answer] of answers.entries()) {
    const truth = at(truths, row) as ChatLine;
    const { outputs, episodes } = answer;
    const judged = episodes
      ? outputs.map((output, sample) => ({ answer: output, reward: at(episodes, sample).reward }))
      : await Promise.all(outputs.map((output) => judge(output, truth)));
    const aside =
      hasAnswer && outputs.map((output, sample) => at(judged, sample).reward || Number(hasAnswer(output, truth)));
    const tokens = { read: answer.read ?? 0, written: answer.written / outputs.length };
    const asked = scoring.scorer === "contains" && { question: questionIn(truth.messages), tokens };
    marked.push({ ...answer, ...asked, truth, judged, ...(aside && { formatFree: mean(aside) }) });
  }
  const whole = scoring.scorer === "items" ? votesOfItems(marked, scoring.labels ?? []) : marked;
  return whole.map((entry) => predictionOf(entry, scoring.labels, evalSet, arm));
}
