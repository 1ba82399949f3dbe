// The learner seam: a method at work on a state.

import { sum, uniq } from "es-toolkit";
import type { TttConfig } from "../engines/contract.js";
import type { FileHashes } from "../support/files/hash.js";
import type { Memory } from "./memory.js";
import type { ChatLine, TokenRow } from "./rows.js";
import type { Statement } from "./statements.js";

/** A training row. A piece of plain text has no messages. */
export interface Example extends ChatLine {
  period: string;
  /** For a piece of a text, the id of the whole. */
  partOf?: string;
  /** How much it counts in its batch, where classes are balanced. Its rows have this weight too. */
  weight?: number;
  /** With its right answers as targets, where the phase trains weights. */
  rows: TokenRow[];
  /** For a method that studies statements, and makes its own rows of them. */
  statement?: Statement;
  /** For a statement, where the phase has a writer: what that wrote and the checks passed. Either may be empty. */
  questions?: string[];
  rewrites?: string[];
  /** For feedback to a server: the reply that it is on. The label is empty unless a right answer came with it. */
  served?: { tokens: number[]; output: string; reward?: number | undefined; feedback?: string | undefined };
}

/** A stored result that learning needed, and its cost, which counts once however often it is used. */
export interface UsedResult {
  key: string;
  tokens: number;
  deviceSeconds: number;
  /** Set where a writer at an endpoint spent the tokens. */
  atEndpoint?: true;
}

/** One line of steps.jsonl. */
export interface Step {
  step: number;
  /** Per target token. The loss, learning rate and gradient norm are null where no weight changed. */
  loss: number | null;
  learningRate: number | null;
  gradNorm: number | null;
  /** The mean over the step's attempts, where it made any. */
  reward?: number;
  /** The mean reward of the teacher's answers to the rows that it taught on. */
  teacherReward?: number;
  counts?: Record<string, number>;
  /** The KL divergence from the reference model on this step's anchors, in nats a token, before the step. */
  kl?: number;
  /** On the validation rows of its period, after the step. */
  validationLoss?: number;
  validationReward?: number;
  /** Stored results that it used: the reference's replies to anchors, or answers to validation rows. */
  used?: UsedResult[];
  /** Tokens that the engine read and generated. */
  tokens: number;
  /** Tokens that a reflecting model at an endpoint read and generated. */
  endpointTokens?: number;
  seconds: number;
  /** The number of engine processes, if more than one. */
  processes?: number;
}

/** The sums of the steps' counts. */
export function countsOf(steps: Step[]): Record<string, number> {
  const names = uniq(steps.flatMap(({ counts = {} }) => Object.keys(counts)));
  return Object.fromEntries(names.map((name) => [name, sum(steps.map(({ counts }) => counts?.[name] ?? 0))]));
}

/** How far handing the weights over moved the log-probabilities of a probe batch, beside how far training did. */
export interface Conversion {
  probeTokens: number;
  meanUpdate: number;
  meanDrift: number;
  maxDrift: number;
  updateKept: number | null;
}

/** All of a learner that isn't in the engine. */
export interface LearnerSnapshot {
  steps: Step[];
  memory: Memory;
  scratch?: unknown;
  /** Whether the method ended before its schedule did. */
  done?: boolean | undefined;
}

/** The state that a learner leaves, as it is recorded. */
export interface HandOver {
  /** Hashes of the files in adapter/, and in exact/ or else model/. */
  sha256: FileHashes;
  /** A hash of the whole checkpoint. This and `conversion` are null for a phase that leaves the weights alone. */
  digest: string | null;
  conversion: Conversion | null;
  /** The checkpoint's TTT layers. Records of the first release have them in their identity. */
  ttt?: TttConfig | null;
  /** The whole memory, including the inherited part. */
  memory: Memory;
  /** Why it learned nothing, if it didn't. */
  shortfall: string | null;
  /** The cost of its work after the last step, if it had any. */
  finishing?: Omit<UsedResult, "key">;
}

export interface Learner {
  /** As of the last complete step. */
  readonly snapshot: LearnerSnapshot;
  /** Takes one step. One that is stopped or fails leaves the learner as it was. */
  learn(batch: Example[], onProgress?: (tokens: number) => void): Promise<Step>;
  /** Adds to its last step what was measured after it. */
  note(measured: Partial<Step>): void;
  /** Keeps `share` of the change in its weights. It can then only hand over, or be restored. */
  blend(share: number): Promise<void>;
  /** Writes its tensors, if it trains any. With the snapshot, they are all that `restore` needs. */
  save(folder: string): Promise<void>;
  restore(folder: string, snapshot: LearnerSnapshot): Promise<void>;
  /** Ends its work. New weights go into `folder`, which is a training's. */
  handOver(folder: string): Promise<HandOver>;
}
