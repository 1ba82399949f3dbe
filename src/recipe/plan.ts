// A plan is plain data, so that a preview, a run and a resume all work from the same thing.
import type { Dtype, PhaseSetup, TttConfig } from "../engines/contract.js";
import type { PinnedModel } from "../hub/models.js";
import type { MethodSettings } from "../methods/methods.js";
import type { Schedule } from "../methods/schedule.js";
import type { Manifest } from "../tasks/manifest.js";

/** All that decides the weights that a training ends with. */
export interface Identity {
  /** The base model's digest, or the id of the phase before. */
  parent: string;
  rows: string;
  /** Null for chat rows, which were cut when they were prepared. */
  maxTokens: number | null;
  schedule: Schedule;
  setup: PhaseSetup;
  dtype: Dtype;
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
  /** Over all steps; approximate where they end within an epoch. */
  tokens: number;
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
  model: PlannedModel;
  baseline: PlannedModel;
  data: Manifest;
  phases: PlannedPhase[];
  evalSets: string[];
  /** Every period that is trained or evaluated, in order. */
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
