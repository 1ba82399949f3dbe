import type { EpisodeRecord } from "./episode-record.js";
import type { FilingColumns } from "./filing-columns.js";
import { type ByLabel, ofLabel } from "./labels.js";

/** A control's name. The controls are in evaluate/controls/. */
export type Control = string;

export type Arm = "stateful" | Control;

/** What a reply states: how many sentences, and those that no document read so far says. */
export interface Claims {
  made: number;
  unsupported: string[];
}

/** A word is copied if it lies in a run of this many words that an earlier filing has. */
export const RUN_WORDS = 8;

/** How a text's targets divide into new and copied ones, which is the same for every arm. */
export interface TextSplit {
  newTokens: number;
  copiedTokens: number;
  /** Null if nothing is copied. */
  copiedLoss: number | null;
  /** On all the targets. */
  wholeLoss: number;
}

/** One arm's answer to one row, and its reward. */
export interface Prediction extends FilingColumns {
  id: string;
  evalSet: string;
  arm: Arm;
  /** The document that the question is on. */
  document?: string;
  /** The right answer. */
  label: string;
  /** With several samples, the first. */
  output: string;
  /** Every sample, where there are several. */
  outputs?: string[];
  /** With several samples, their vote. Null if nothing could be parsed. */
  answer: string | null;
  /** With several samples of a label, the share of them that gave each class. */
  said?: ByLabel;
  /** The share of samples that could be parsed. */
  parsed: number;
  /** The label that the answer most probably begins with. Null where answers aren't labels. */
  likelier: string | null;
  /** For each class, the probability that the answer begins with it, given that it begins with a label. */
  probabilities?: ByLabel;
  /** The probability that the answer begins with a label at all. */
  pLabel: number | null;
  /** The loss per target token, from the loss scorer. With a `split` it is on the new targets, if there are any. */
  loss?: number;
  split?: TextSplit;
  /** The loss in each stretch of `evaluate.positionTokens` targets. Null where all of them are copied. */
  lossByPosition?: (number | null)[];
  /** The mean over samples. It lies in [0, 1] unless it is an environment's. From the loss scorer, exp(−loss). */
  reward: number;
  /** From the exact, f1 and number scorers: the reward if the right answer counts in any form. */
  formatFree?: number;
  /** From the contains scorer: what was asked, and the tokens of the prompt and of one reply. */
  question?: string;
  tokens?: { read: number; written: number };
  /** The samples on which a judge's verdict couldn't be parsed, where there are any. They count as wrong. */
  unjudged?: number;
  /** Of `output`, where the question is on documents. */
  claims?: Claims;
  /** In an environment: one for each sample, and the number of tasks where the case is a chain. */
  episodes?: EpisodeRecord[];
  length?: number;
  /** Where a filing's items vote: for each, the shares of its samples that gave a label, and the right one. */
  items?: { item: string; used: number; right: number }[];
}

/** A prediction of one of the runs that are pooled, which differ only in their training seed. */
export interface Row extends Prediction {
  run: number;
}

export type Reward = (prediction: Prediction) => number;

export const plainReward: Reward = ({ reward }) => reward;

/** A class that couldn't be parsed is taken to be the likelier label, so learning the format earns nothing. */
export const formatFreeReward: Reward = ({ formatFree, reward, parsed, likelier, label }) =>
  formatFree ?? reward + (1 - parsed) * Number(likelier === label);

export function hasFormatAside({ formatFree }: Prediction): boolean {
  return formatFree !== undefined;
}

/** False only for a text that is all copied. */
export function hasNewText({ split }: Prediction): boolean {
  return split?.newTokens !== 0;
}

export function hasLabels({ likelier }: Prediction): boolean {
  return likelier !== null;
}

/** The share of a row's samples that gave `label`. */
export function shareSaying({ said, answer }: Prediction, label: string): number {
  return said ? ofLabel(said, label) : Number(answer === label);
}

/** The classes that these rows have, or could be given. */
export function classesOf(rows: readonly Prediction[]): string[] {
  const classes = new Set(Object.keys(rows[0]?.probabilities ?? {}));
  for (const { label, answer, likelier } of rows)
    classes
      .add(label)
      .add(answer ?? label)
      .add(likelier ?? label);
  return [...classes];
}
