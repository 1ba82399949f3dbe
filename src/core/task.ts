// The task seam: what is asked, and how an answer is judged.

import type { Protocol } from "../gain/chain.js";
import type { EpisodeRecord } from "../gain/episode-record.js";
import type { Arm, Prediction, TextSplit } from "../gain/prediction.js";
import type { EnvironmentClient } from "./episodes/environment.js";
import type { FileKind, FileSummary } from "./manifest.js";
import type { ChatLine, PromptContext, TextLine, TokenRow } from "./rows.js";
import type { Judged, Scoring } from "./scoring.js";

/** One row of a task: a chat with its right answer, or a text. */
export type Case = (ChatLine | TextLine) & { id: string; period: string };

/** One of a period's prepared files. */
export interface CaseSet {
  period: string;
  kind: FileKind;
  /** Scores the loss on their right answers, whatever the period's scorer. */
  byLoss?: boolean;
}

/** What a model said about a case. It holds no label, so it outlives a change of labels. */
export interface Answer {
  id: string;
  /** Empty for the loss scorer, which has `loss`. */
  outputs: string[];
  loss?: number;
  split?: TextSplit;
  /** The loss in each window of `evaluate.positionTokens` targets. */
  lossByPosition?: (number | null)[];
  /** Where there are labels: the probability that the answer begins with one, and each one's share of that. */
  pLabel?: number;
  shares?: number[];
  /** One for each sample, in an environment, which gives rewards as it is played. */
  episodes?: EpisodeRecord[];
  /** The prompt's tokens, where a reply was sampled. Answers that an earlier release stored lack it. */
  read?: number;
  /** Generated tokens, over all samples. */
  written: number;
}

/** What fills a teacher's hint: a model's `output` in place of the right answer, and the text for `{feedback}`. */
export interface HintValues {
  output?: string | undefined;
  feedback?: string;
}

/** A case as it is put to a model. A question is an episode of one turn. */
export interface Episode {
  prompt(promptContext: PromptContext): Promise<Int32Array>;
  /** The JSON schema that a reply is held to. */
  schema?: object | undefined;
  /** The prompt with the right answer shown through `hint`, as a teacher is asked. */
  hintedPrompt(promptContext: PromptContext, hint: string, shown?: HintValues): Promise<Int32Array>;
  judge(output: string): Promise<Judged>;
}

export interface PreparedTask {
  readonly protocol: Protocol;
  /** Undefined if there is no such set. */
  summary(set: CaseSet): FileSummary | undefined;
  scoring(set: CaseSet): Scoring;
  cases(set: CaseSet): AsyncGenerator<Case>;
  /** The tokens that imitating the case trains on. */
  rows(line: Case, promptContext: PromptContext): Promise<TokenRow[]>;
  /** The tokens that the loss scorer scores. */
  scoredRows(line: Case, promptContext: PromptContext): Promise<TokenRow[]>;
  /** A chat up to its last answer, as an episode of one turn. */
  open(line: Case): Episode;
  /** Where a period's cases are played over many turns, and not asked. */
  environment(period: string): EnvironmentClient | undefined;
  /** A row of plain text as the task of writing its next `length` tokens. */
  openText(row: TokenRow, length: number, seed: number, promptContext: PromptContext): Episode;
  /** Judges the answers to a set's cases, which are in its order. A case with no answer is left out. */
  predictions(set: CaseSet, answers: (Answer | undefined)[], arm: Arm): Promise<Prediction[]>;
  /**
   * Checks a phase's replies to questions on documents against those read so far, of which `period`'s are the latest.
   * Call it for the phases in order.
   */
  withClaims(predictions: Prediction[], period: string): Promise<Prediction[]>;
}
