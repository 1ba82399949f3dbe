// A plan is plain data, so that a preview, a run and a resume all work from the same thing.
import type { Dtype, PhaseSetup, TttConfig } from "../engines/contract.js";
import type { PinnedModel } from "../hub/models.js";
import type { MethodSettings } from "../learn/registry.js";
import type { Schedule } from "../learn/schedule.js";
import type { OwnModule } from "../support/own-module.js";
import type { Manifest } from "./manifest.js";

/** All that decides the weights and memory that a training ends with. */
export interface Identity {
  /** The base model's digest, or the id of the phase before. */
  parent: string;
  rows: string;
  /** Null for chat rows, which were cut when they were prepared. */
  maxTokens: number | null;
  schedule: Schedule;
  setup: PhaseSetup;
  dtype: Dtype;
  /** The rows of each earlier period that it draws on, and how many it draws. */
  replay?: { from: string[]; rows: number };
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

export interface Training {
  /** The hash of `identity`. */
  id: string;
  identity: Identity;
  settings: MethodSettings;
  /** Within the prepared JSONL. */
  file: string;
  rows: number;
  /** Of its rows, over all steps. A method that samples or reflects reads more. */
  tokens: number;
  /** With the most that memory can add. */
  longestRow: number;
  period: string;
  /** The earlier periods that it replays. */
  replayed: string[];
  /** Tokens for its own part of the memory. */
  budget: number;
  module?: OwnModule | undefined;
  estimate: Estimate;
}

export interface PlannedModel extends PinnedModel {
  ttt: TttConfig | null;
}

export type PlannedPhase = { name: string; period: string } & (
  | { method: MethodSettings["method"]; training: Training; reset: Training | null }
  | { method: "external"; checkpoint: PlannedModel }
);

export interface Plan {
  stream: "filings" | "stages";
  model: PlannedModel;
  baseline: PlannedModel;
  data: Manifest;
  phases: PlannedPhase[];
  /** Periods or stages, and then probes. */
  evalSets: string[];
  /** Every period or stage that is trained or evaluated, in order. */
  timeline: string[];
  warnings: string[];
}

/** The TTT layers of the checkpoint that a phase ends with. */
export function tttOf(phase: PlannedPhase): TttConfig | null {
  return phase.method === "external" ? phase.checkpoint.ttt : phase.training.identity.setup.ttt;
}

/** A first phase is its own reset control, and is not trained twice. */
export function trainingsOf(phase: PlannedPhase): { training: Training; reset: boolean }[] {
  if (phase.method === "external") return [];
  const { training, reset } = phase;
  return [{ training, reset: false }, ...(reset && reset.id !== training.id ? [{ training: reset, reset: true }] : [])];
}

export function trainsWeights({ lora, tensors }: PhaseSetup): boolean {
  return lora !== null || tensors.length > 0;
}

/** Whether a phase has a checkpoint of its own, and doesn't just hand on the one that it got. */
export function hasWeights(phase: PlannedPhase): boolean {
  return phase.method === "external" || trainsWeights(phase.training.identity.setup);
}
