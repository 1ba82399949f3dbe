export const CONTROLS = ["stateless", "reset", "fast-weights-off"] as const;

export type Control = (typeof CONTROLS)[number];

export type Arm = "stateful" | Control;

/** The return that a position earns, and where its window opens. */
export interface Trade {
  return: number;
  entry: "next-close" | "as-labelled" | "before-filing";
}

/** One line of predictions.jsonl. */
export interface Prediction {
  id: string;
  cik: string | null;
  company: string | null;
  filingDate: string | null;
  evalSet: string;
  arm: Arm;
  /** The right answer. */
  label: string;
  /** With several samples, the first. */
  output: string;
  /** Every sample, where there are several. */
  outputs?: string[];
  /** With several samples, their vote. Null if nothing could be parsed. */
  answer: string | null;
  /** The share of samples that could be parsed. */
  parsed: number;
  /** The label that the answer most probably begins with. Null where answers aren't labels. */
  likelier: string | null;
  /** For a filing, the probability that the answer begins with `up`, given that it begins with a label. */
  pUp: number | null;
  /** The probability that it begins with a label at all. */
  pLabel: number | null;
  /** Per target token, from the loss scorer. */
  loss?: number;
  /** The mean over samples, from 0 to 1. From the loss scorer, exp(−loss). */
  reward: number;
  /** Where a filing's items vote: for each, the shares of its samples that gave a label, and the right one. */
  items?: { item: string; used: number; right: number }[];
  return: number | null;
  trade: Trade | null;
}

/** A prediction of one of the runs that are pooled, which differ only in their training seed. */
export interface Row extends Prediction {
  run: number;
}

export type Reward = (prediction: Prediction) => number;

export const plainReward: Reward = ({ reward }) => reward;

/** An answer that couldn't be parsed is taken to be the likelier label, so learning the format earns nothing. */
export const formatFreeReward: Reward = ({ reward, parsed, likelier, label }) =>
  reward + (1 - parsed) * Number(likelier === label);

export function hasLabels({ likelier }: Prediction): boolean {
  return likelier !== null;
}

/** The share of a row's samples that say `up`. */
export function saidUp({ label, reward, parsed }: Prediction): number {
  return label === "up" ? reward : parsed - reward;
}
