// Which of several runs to take, by their validation rows, so that the held-out result has no selection bias.

import { group } from "d3-array";
import { mean } from "es-toolkit";
import { rowKey } from "../gain/pairs.js";
import { decidingRows, meritOf } from "../gain/selection.js";
import type { RankedPrediction } from "../store/run/results.js";
import { at } from "../support/lists.js";
import { counted, informative } from "../support/words.js";
import type { Experiment } from "./read.js";

export interface Ranking {
  /** The validation rows that all the ranked runs answered, with their last state. */
  rows: number;
  /** Best first: by reward in the verdict's measure, and where that is equal or absent, by loss on the right answers. */
  entrants: { name: string; reward: number | null; loss: number | null }[];
}

const keyOf = (row: RankedPrediction): string => rowKey({ ...row, run: 0 });

/** Each period counts the same. */
function scoresOf(predictions: RankedPrediction[]): Record<"reward" | "loss", number | null> {
  const periods = [...group(predictions, ({ evalSet }) => evalSet).values()].map(decidingRows);
  const hasAnswers = predictions.some(({ loss }) => loss === undefined);
  const hasLosses = predictions.every(({ answerLoss }) => answerLoss !== undefined);
  return {
    reward: hasAnswers ? mean(periods.map((period) => meritOf(period, "reward"))) : null,
    loss: hasLosses ? mean(periods.map((period) => mean(period.map(({ answerLoss = 0 }) => answerLoss)))) : null,
  };
}

/** Null unless two finished runs or more share validation rows. */
export function rankingOf(experiments: Experiment[]): Ranking | null {
  const validated = experiments
    .map(({ name, runs }) => ({ name, seeds: runs.map(({ phases }) => phases.at(-1)?.validation ?? []) }))
    .filter(({ seeds }) => seeds.every(({ length }) => length > 0));
  const seedRows = validated.flatMap(({ seeds }) => seeds);
  const shared = new Set(
    [...group(seedRows.flat(), keyOf)].flatMap(([key, rows]) => (rows.length === seedRows.length ? key : [])),
  );
  if (validated.length < 2 || shared.size === 0) return null;
  const entrants = validated.map(({ name, seeds }) => {
    const scores = seeds.map((seed) => scoresOf(seed.filter((row) => shared.has(keyOf(row)))));
    const meanOverSeeds = (key: "reward" | "loss"): number | null =>
      at(scores, 0)[key] === null ? null : mean(scores.map((score) => Number(score[key])));
    return { name, reward: meanOverSeeds("reward"), loss: meanOverSeeds("loss") };
  });
  entrants.sort((a, b) => (b.reward ?? 0) - (a.reward ?? 0) || (a.loss ?? 0) - (b.loss ?? 0));
  return { rows: shared.size, entrants };
}

export function rankingTitle({ rows, entrants }: Ranking): string {
  return `Ranked on ${counted(rows, "validation row")}, ${at(entrants, 0).name} comes first, though a narrow lead there may be noise. The held-out rows below had no say in that.`;
}

export function rankingRows({ entrants }: Ranking): string[][] {
  const text = (score: number | null): string => score?.toFixed(3) ?? "";
  const rows = entrants.map(({ name, reward, loss }, index) => [String(index + 1), name, text(reward), text(loss)]);
  return informative([["rank", "run", "reward", "loss"], ...rows]);
}
