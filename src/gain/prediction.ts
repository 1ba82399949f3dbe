export const CONTROLS = ["stateless", "reset", "fast-weights-off"] as const;

export type Control = (typeof CONTROLS)[number];

export type Arm = "stateful" | Control;

/** One line of predictions.jsonl. */
export interface Prediction {
  id: string;
  cik: string | null;
  filingDate: string;
  evalSet: string;
  arm: Arm;
  label: "up" | "down";
  /** With several samples, the first. */
  output: string;
  /** Every sample, where there are several. */
  outputs?: string[];
  /** With several samples, their vote. Null if nothing could be parsed. */
  answer: "up" | "down" | null;
  /** The probability that the answer begins with `up`, given that it begins with a label. */
  pUp: number;
  /** The probability that it begins with a label at all. */
  pLabel: number;
  /** The share of samples that were right. */
  reward: number;
  return: number | null;
}
