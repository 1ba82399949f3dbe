import { groupBy, mean } from "../support/lists.js";
import { type Interval, pairedInterval } from "./interval.js";
import { CONTROLS, type Control, type Prediction } from "./prediction.js";

export interface Comparison {
  reward: number;
  controlReward: number;
  gain: number;
  interval: Interval;
}

export interface Accuracies extends Comparison {
  /** The same on balanced accuracy; null where the rows have one label only. */
  balanced: Comparison | null;
}

export interface Cell extends Accuracies {
  evalSet: string;
  relation: "past" | "current" | "future";
  control: Control;
  n: number;
  /** The same with the likelier label taken as the answer, which learning the answer's format can't raise. */
  likelier: Accuracies;
  /** Rows with no answer that could be parsed. */
  unparsed: number;
  controlUnparsed: number;
}

type Pair = [stateful: Prediction, control: Prediction];
type Reward = (prediction: Prediction) => number;

function compare(groups: Pair[][], rewardOf: Reward): Comparison {
  const side = (index: 0 | 1): number => mean(groups.map((pairs) => mean(pairs.map((pair) => rewardOf(pair[index])))));
  const differences = groups.map((pairs) => pairs.map(([stateful, control]) => rewardOf(stateful) - rewardOf(control)));
  return { reward: side(0), controlReward: side(1), gain: side(0) - side(1), interval: pairedInterval(differences) };
}

function accuracies(pairs: Pair[], rewardOf: Reward): Accuracies {
  const classes = [...groupBy(pairs, ([stateful]) => stateful.label).values()];
  return { ...compare([pairs], rewardOf), balanced: classes.length > 1 ? compare(classes, rewardOf) : null };
}

function likelierReward({ pUp, label }: Prediction): number {
  return Number((pUp >= 0.5 ? "up" : "down") === label);
}

export function relationOf(evalSet: string, period: string): Cell["relation"] {
  if (evalSet === period) return "current";
  return evalSet < period ? "past" : "future";
}

/** One phase's cells. Each compares only the rows that both sides answered. */
export function cellsOf(predictions: readonly Prediction[], period: string): Cell[] {
  return [...groupBy(predictions, ({ evalSet }) => evalSet)].flatMap(([evalSet, rows]) => {
    const arms = groupBy(rows, ({ arm }) => arm);
    const stateful = new Map(arms.get("stateful")?.map((row) => [row.id, row]));
    return CONTROLS.flatMap((control) => {
      const pairs = (arms.get(control) ?? []).flatMap((row): Pair[] => {
        const partner = stateful.get(row.id);
        return partner ? [[partner, row]] : [];
      });
      if (pairs.length === 0) return [];
      return {
        evalSet,
        relation: relationOf(evalSet, period),
        control,
        n: pairs.length,
        ...accuracies(pairs, ({ reward }) => reward),
        likelier: accuracies(pairs, likelierReward),
        unparsed: pairs.filter(([row]) => row.answer === null).length,
        controlUnparsed: pairs.filter(([, row]) => row.answer === null).length,
      };
    });
  });
}
