// A plan is plain data, so that a preview, a run and a resume all work from the same thing.

import { uniqBy } from "es-toolkit";
import type { Dtype, PhaseSetup, TttConfig } from "../engines/contract.js";
import type { Requirement } from "../gain/gate.js";
import type { PinnedModel } from "../hub/models.js";
import { digest } from "../support/files/hash.js";
import type { UserModule } from "../support/user-code/module.js";
import type { Endpoint } from "./generate/endpoint-settings.js";
import type { Manifest, Outdated } from "./manifest.js";
import type { Memory } from "./memory.js";

/** What every method's settings have. Only the method reads the rest. */
export interface CommonSettings {
  method: string;
  saveEvery: number;
}

/** A phase's training with nothing left to default. */
export interface Schedule {
  batchSize: number;
  warmup: number;
  schedule: "cosine" | "linear" | "constant";
  weightDecay: number;
  clip: number | null;
  steps: number;
  rates: { default: number; ttt?: number };
  /** The limit at the peak learning rate. See `OptimSettings`. */
  tttStepLimit?: number;
  /** In place of a shuffle: in the order given, or in that in which labels become known. */
  order?: "given" | "known";
  /** Where the weights change only at multiples of this many steps. */
  changesEvery?: number;
}

/** All that decides the weights and memory that a training ends with. */
export interface TrainingIdentity {
  /** The base model's digest, or the id of the phase before. */
  parent: string;
  rows: string;
  /** Null for chat rows, which were cut when they were prepared. */
  maxTokens: number | null;
  schedule: Schedule;
  setup: PhaseSetup;
  dtype: Dtype;
  /** Set where only the difference from the base is stored. */
  handOver?: "adapter";
  /** The rows of each earlier period that it draws on, and how many it draws, or with `isChosen` how many its method chooses an epoch. */
  replay?: { from: string[]; rows: number; byPeriod?: true; isChosen?: true };
  /** A hash of the rows of those periods that corrections have replaced. */
  outdated?: string;
  /** The KL penalty's settings, with a hash of the anchors or their number. */
  kl?: {
    weight: number;
    towards: "base" | "incoming";
    anchors: string | number;
    batchSize: number;
    systemMessages?: boolean | undefined;
    softTargets?: boolean | undefined;
    every?: number | undefined;
    most?: number | undefined;
    maxNewTokens: number;
    seed: number;
  };
  /** A hash of the writer, and of all that decides which of its questions and rewrites are studied. */
  writer?: string;
  /** With early stopping: a hash of the validation rows, and how they are used. */
  stopping?: string;
  /** With `choose`, `blend` or `gate`: a hash of the candidates, and all that they are judged by. */
  selection?: string;
  /** Whether its rows are weighted so that each class counts the same. */
  balanced?: true;
  /** For a method that does more than imitate its rows: a hash of its other settings, its scorers and its decoding. */
  rule?: string;
  /** A hash of the questions that it answers online, their dates and their decoding. */
  online?: string;
}

export interface Estimate {
  trainedValues: number;
  checkpointBytes: number;
  stateBytes: number;
}

export interface Training<Settings extends CommonSettings = CommonSettings> {
  /** The hash of `identity`. */
  id: string;
  identity: TrainingIdentity;
  settings: Settings;
  /** Within the prepared JSONL. */
  file: string;
  rows: number;
  /** The tokens of its rows, over all steps. A method that samples or reflects reads more. */
  tokens: number;
  /** In tokens, with the most that memory can add. */
  longestRow: number;
  period: string;
  /** The earlier periods that it replays. */
  replayed: string[];
  /** Their rows that it leaves out, since corrections have replaced them. */
  outdated?: Outdated[];
  /** How many tokens this phase may add to the memory. */
  budget: number;
  module?: UserModule | undefined;
  writer?: PlannedWriter;
  estimate: Estimate;
  /** Where its period has validation rows. */
  validating?: ValidationPlan;
  /** With this, the other fields describe the first candidate, but `tokens` counts all candidates. */
  selection?: Selection<Settings>;
  /** Whether an earlier phase's outcome decides which TTT layers it inherits. */
  followsSelection?: true;
  /** Whether it only makes its period's rows searchable. */
  onlyIndexes?: true;
}

export type Measure = "loss" | "reward";

export interface ValidationPlan {
  by: Measure;
  every: number;
  patience: number | null;
}

/** One training from the phase's incoming state. Candidates that differ only in their blend share one. */
export interface Trial<Settings extends CommonSettings = CommonSettings> {
  training: Training<Settings>;
  candidates: { chosen: Record<string, unknown>; blend: number }[];
}

export interface Selection<Settings extends CommonSettings = CommonSettings> {
  trials: Trial<Settings>[];
  by: Measure;
  /** The earlier periods whose validation rows count too. */
  earlier: string[];
  /** Null without a gate. */
  margin: number | null;
  /** The rest of the gate's rules. Plans of release 7ab7e41 lack them. */
  require?: Requirement;
  probes?: { name: string; margin: number }[];
}

/** Undefined without a gate. */
export function gateOf({ margin, require = "no-harm", probes = [] }: Selection) {
  return margin === null ? undefined : { margin, require, probes };
}

export interface PlannedModel extends PinnedModel {
  ttt: TttConfig | null;
  /** The recipe's chat template, if it has one. */
  template?: string;
  /** What a served learner has in its prompt. */
  memory?: Memory;
  /** For a served learner: its folder, and how many feedbacks it had received. */
  learner?: { folder: string; t: number };
}

export type PlannedWriter = ({ local: PlannedModel } | { endpoint: Endpoint }) &
  Record<"questions" | "rewrites" | "maxTokens", number>;

export interface TrainedPhase<Settings extends CommonSettings = CommonSettings> {
  name: string;
  period: string;
  method: Settings["method"];
  training: Training<Settings>;
  reset: Training<Settings> | null;
}

export type PlannedPhase<Settings extends CommonSettings = CommonSettings> =
  TrainedPhase<Settings> | { name: string; period: string; method: "external"; checkpoint: PlannedModel };

export interface ChainPlan<Settings extends CommonSettings = CommonSettings> {
  /** The name of the kind of task, such as "filings" or "stages". */
  stream: string;
  model: PlannedModel;
  baseline: PlannedModel;
  data: Manifest;
  phases: PlannedPhase<Settings>[];
  /** Periods or stages, and then probes. */
  evalSets: string[];
  /** Every period or stage that is trained or evaluated, in order. */
  timeline: string[];
  warnings: string[];
}

/** A hash of a model's weights, chat template and memory. */
export function promptedDigest(model: PlannedModel): string {
  if (model.memory) return digest([model.digest, model.template, model.memory]);
  return model.template === undefined ? model.digest : digest([model.digest, model.template]);
}

/** The TTT layers of the checkpoint that a phase ends with. */
export function tttOf(phase: PlannedPhase): TttConfig | null {
  return isTrained(phase) ? phase.training.identity.setup.ttt : phase.checkpoint.ttt;
}

/** A first phase is its own reset control, and is not trained twice. */
export function trainingsOf(phase: PlannedPhase): { training: Training; reset: boolean }[] {
  if (!isTrained(phase)) return [];
  const { training, reset } = phase;
  return [{ training, reset: false }, ...(reset && reset.id !== training.id ? [{ training: reset, reset: true }] : [])];
}

/** What is really trained: the training itself, or each of its trials. */
export function trialsOf(training: Training): Training[] {
  return training.selection?.trials.map((trial) => trial.training) ?? [training];
}

export function trainsWeights({ lora, tensors, prefix }: Omit<PhaseSetup, "seed">): boolean {
  return lora !== null || tensors.length > 0 || prefix !== undefined;
}

/** Whether a phase has a checkpoint of its own, and doesn't just hand on the one that it got. */
export function hasWeights(phase: PlannedPhase): boolean {
  return !isTrained(phase) || trainsWeights(phase.training.identity.setup);
}

/** Like `hasWeights` for a finished phase, which has no checkpoint if its gate refused it. */
export function ownsCheckpoint(phase: PlannedPhase, record: { digest: string | null } | undefined): boolean {
  return hasWeights(phase) && record?.digest !== null;
}

/** False for a checkpoint that was trained elsewhere, and is only evaluated. */
export function isTrained(phase: PlannedPhase): phase is TrainedPhase {
  return "training" in phase;
}

/** Whether the phase trains the TTT modules, and doesn't just inherit them. */
export function trainsFastWeights({ ttt, tensors }: PhaseSetup): boolean {
  return ttt !== null && (tensors === "all" || tensors.some((name) => name.includes(".ttt_")));
}

/** The models that a run goes on using at the commits it began with. */
export function pinnedModels(plan: ChainPlan | null): PlannedModel[] {
  if (!plan) return [];
  const ofPhases = plan.phases.flatMap((phase) => {
    if (!isTrained(phase)) return phase.checkpoint;
    const { writer } = phase.training;
    return writer && "local" in writer ? writer.local : [];
  });
  return [plan.model, plan.baseline, ...uniqBy(ofPhases, ({ source }) => source)];
}
