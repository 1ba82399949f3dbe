// How answers are judged, as plain data.

import { uniq } from "es-toolkit";
import type { UserModule } from "../support/user-code/module.js";
import type { EpisodeRules } from "./episodes/environment.js";
import type { Endpoint } from "./generate/endpoint-settings.js";

export const SCORERS = ["label", "exact", "f1", "contains", "number", "choice", "loss"] as const;

export const DEFAULT_REPLY_WORDS = 64;

export interface PlannedEnvironment {
  /** A user's module, or the settings of one that ships with gainchain. `code` is a digest of a checkout's `app`. */
  source: { module: UserModule } | { kind: string; app?: string; code?: string };
  rules: EpisodeRules;
  hasSolver: boolean;
}

/** How a period's or a stage's rows are scored. It is plain data, and part of a plan. */
export interface Scoring {
  /** `items` is a label for each item of a filing, with abstention. */
  scorer: (typeof SCORERS)[number] | "items" | "own" | "environment";
  /** Where answers are classes. */
  labels: string[] | null;
  module?: UserModule;
  environment?: PlannedEnvironment;
  /** The JSON schema that every reply is held to. */
  schema?: object;
  /** Whether the number scorer looks for a reply's result. A plan without this takes the last number. */
  findsResult?: true;
  /** Whether each answer is also judged with its format aside. Classes always are. */
  formatAside?: true;
  /** For documents: who made the questions. `cues` are held-out cues. */
  questions?: "user" | "writer" | "cues";
  /** How many of a reply's first words the contains scorer reads, where that isn't the default. */
  replyWords?: number | undefined;
  /** Judges held-out and validation replies in place of the contains scorer's rule. */
  judge?: Endpoint | undefined;
  /** The length of the longest right answer. */
  answerTokens?: number;
  /** Whether the period trains on any plain text. */
  plainText?: boolean;
  /** Whether a text is scored on its opening tokens alone, and not in whole. */
  firstRowOnly?: boolean;
  /** Where there are validation rows: the labels and answer length of the training side alone, so that no held-out row sways a decision. */
  trainingSide?: Pick<Scoring, "labels" | "answerTokens">;
}

export interface Judged {
  /** Null if none could be parsed. */
  answer: string | null;
  reward: number;
  /** What a user's scorer says about the answer, for methods that learn from words. */
  feedback?: string;
  /** Set where an endpoint's verdict couldn't be parsed. The reward is then 0. */
  isUnjudged?: true;
}

/** A label is taken in any letter case, so its probability is the sum over these. */
export function spellings(label: string): string[] {
  const lower = label.toLowerCase();
  return uniq([lower, lower.charAt(0).toUpperCase() + lower.slice(1), label.toUpperCase(), label]);
}
