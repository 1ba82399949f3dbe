// From answers and the truth to predictions.

import { group } from "d3-array";
import { mean, range } from "es-toolkit";
import type { ChatLine } from "../core/rows.js";
import type { Arm, Prediction } from "../gain/prediction.js";
import { at } from "../support/lists.js";
import { ABSTAIN, type Judged, judgeOf, type Scoring, vote } from "../tasks/scorer.js";
import type { Answer } from "./answer.js";

export interface Marked extends Omit<Answer, "id" | "written"> {
  truth: Partial<ChatLine> & { id: string };
  /** For each output. */
  judged: Judged[];
}

export function predictionOf(
  { truth, outputs, judged, shares, pLabel, loss }: Marked,
  labels: string[] | null,
  evalSet: string,
  arm: Arm,
): Prediction {
  const likelier = shares && labels?.[shares.indexOf(Math.max(...shares))];
  const isFiling = truth.filingDate !== undefined;
  return {
    id: truth.id,
    cik: truth.cik ?? null,
    company: truth.company ?? truth.ticker ?? null,
    filingDate: truth.filingDate ?? null,
    evalSet,
    arm,
    label: truth.label ?? "",
    output: outputs[0] ?? "",
    ...(outputs.length > 1 && { outputs }),
    answer: vote(
      judged.map(({ answer }) => answer),
      labels,
    ),
    parsed: loss === undefined ? mean(judged.map(({ answer }) => Number(answer !== null))) : 1,
    likelier: likelier ?? null,
    pUp: (isFiling ? shares?.[0] : null) ?? null,
    pLabel: pLabel ?? null,
    ...(loss !== undefined && { loss }),
    reward: loss === undefined ? mean(judged.map(({ reward }) => reward)) : Math.exp(-loss),
    return: truth.return ?? null,
    trade: truth.trade ?? null,
  };
}

/** One filing's items as one prediction. In each sample, the items that gave a label vote. */
function voted(items: Marked[], labels: string[], evalSet: string, arm: Arm): Prediction {
  const { truth, outputs } = at(items, 0);
  const isLabel = ({ answer }: Judged): boolean => answer !== null && answer !== ABSTAIN;
  const voters = items.filter(({ judged }) => judged.some(isLabel));
  const heard = voters.length > 0 ? voters : items;
  const samples = range(outputs.length);
  const votes = samples.map((sample) =>
    vote(
      items.map(({ judged }) => at(judged, sample).answer),
      labels,
    ),
  );
  const whole: Marked = {
    truth: { ...truth, id: truth.filing ?? truth.id },
    outputs: samples.map((sample) => items.map((own) => `${own.truth.item}: ${own.outputs[sample]}`).join("\n")),
    judged: votes.map((answer) => ({ answer, reward: Number(answer === truth.label) })),
    shares: labels.map((_, label) => mean(heard.map(({ shares = [] }) => at(shares, label)))),
    pLabel: mean(items.map(({ pLabel = 0 }) => pLabel)),
  };
  const uses = items.map(({ truth: { item = "", label }, judged }) => ({
    item,
    used: mean(judged.map((own) => Number(isLabel(own)))),
    right: mean(judged.map(({ answer }) => Number(answer === label))),
  }));
  return { ...predictionOf(whole, labels, evalSet, arm), items: uses };
}

export async function predictionsOf(
  truths: ChatLine[],
  answers: Answer[],
  scoring: Scoring,
  evalSet: string,
  arm: Arm,
): Promise<Prediction[]> {
  const judge = await judgeOf(scoring);
  const marked: Marked[] = [];
  for (const [row, answer] of answers.entries()) {
    const truth = at(truths, row);
    marked.push({ ...answer, truth, judged: await Promise.all(answer.outputs.map((output) => judge(output, truth))) });
  }
  if (scoring.scorer !== "items") return marked.map((own) => predictionOf(own, scoring.labels, evalSet, arm));
  return [...group(marked, ({ truth }) => truth.filing).values()].map((items) =>
    voted(items, scoring.labels ?? [], evalSet, arm),
  );
}
