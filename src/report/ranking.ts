// Which of several runs to take, by their validation rows, so that the held-out result stays unspoilt.

import { group } from "d3-array";
import { mean } from "es-toolkit";
import { rowKey } from "../gain/pairs.js";
import { meritOf } from "../gain/selection.js";
import type { RankedPrediction } from "../store/run/results.js";
import { at } from "../support/lists.js";
import { counted } from "../support/words.js";
import type { Subject } from "./read.js";

export interface Ranking {
  /** The validation rows that all the ranked runs answered, with their last state. */
  rows: number;
  /** Best first: by reward in the verdict's measure, and where that is equal or absent, by loss on the right answers. */
  entrants: { name: string; reward: number | null; loss: number | null }[];
}

const keyOf = (row: RankedPrediction): string => rowKey({ ...row, run: 0 });

/** Each period counts the same. */
function scoresOf(predictions: RankedPrediction[]): Record<"reward" | "loss", number | null> {
  const periods = [...group(predictions, ({ evalSet }) => evalSet).values()];
  const hasAnswers = predictions.some(({ loss }) => loss === undefined);
  const hasLosses = predictions.every(({ answerLoss }) => answerLoss !== undefined);
  return {
    reward: hasAnswers ? mean(periods.map((own) => meritOf(own, "reward"))) : null,
    loss: hasLosses ? mean(periods.map((own) => mean(own.map(({ answerLoss = 0 }) => answerLoss)))) : null,
  };
}

/** Null unless two finished runs or more share validation rows. */
export function rankingOf(subjects: Subject[]): Ranking | null {
  const validated = subjects
    .map(({ name, runs }) => ({ name, seeds: runs.map(({ phases }) => phases.at(-1)?.validation ?? []) }))
    .filter(({ seeds }) => seeds.every(({ length }) => length > 0));
  const all = validated.flatMap(({ seeds }) => seeds);
  const shared = new Set([...group(all.flat(), keyOf)].flatMap(([key, own]) => (own.length === all.length ? key : [])));
  if (validated.length < 2 || shared.size === 0) return null;
  const entrants = validated.map(({ name, seeds }) => {
    const scores = seeds.map((own) => scoresOf(own.filter((row) => shared.has(keyOf(row)))));
    const over = (key: "reward" | "loss"): number | null =>
      at(scores, 0)[key] === null ? null : mean(scores.map((own) => Number(own[key])));
    return { name, reward: over("reward"), loss: over("loss") };
  });
  entrants.sort((a, b) => (b.reward ?? 0) - (a.reward ?? 0) || (a.loss ?? 0) - (b.loss ?? 0));
  return { rows: shared.size, entrants };
}

export function rankingTitle({ rows, entrants }: Ranking): string {
  return `Ranked on ${counted(rows, "validation row")}, ${at(entrants, 0).name} is best. The held-out rows below had no say in that.`;
}

export function rankingRows({ entrants }: Ranking): string[][] {
  const columns = (["reward", "loss"] as const).filter((key) => entrants.some((own) => own[key] !== null));
  return [
    ["rank", "run", ...columns],
    ...entrants.map((own, place) => [String(place + 1), own.name, ...columns.map((key) => own[key]?.toFixed(3) ?? "")]),
  ];
}
