// What a kind of task does before a run starts: it reads its sources, checks them, and writes them as JSONL.

import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import type { FileKind } from "../core/manifest.js";
import type { ChainPlan } from "../core/plan.js";
import type { Protocol } from "../gain/chain.js";
import type { ManifestPart } from "../store/prepared.js";
import type { Job } from "../support/job.js";
import type { Path, Problems } from "../support/problems.js";
import type { PromptSettings } from "./filings/prepare/prompt.js";
import type { DataSettings } from "./filings/settings.js";
import type { StageSettings } from "./stages/settings.js";

/** The parts of a recipe that say what is asked. */
export interface TaskSettings {
  seed: number;
  data: DataSettings;
  prompt: PromptSettings;
  stages?: StageSettings[] | undefined;
  probes: StageSettings[];
  evaluate: {
    periods?: string[] | undefined;
    walkForward: "all" | "heldOut";
    lossDocuments: number;
    maxNewTokens: number;
  };
}

/** A period that the chain reaches, and the file that a phase there learns from, if one does. */
export interface Stop {
  period: string;
  periodPath: Path;
  source: FileKind | null;
  online?: boolean;
  /** Whether the phase must know when each of its texts is from, and what it is about. */
  dated?: boolean | undefined;
}

/** A source of rows that has been checked. It may be written only if the recipe has no problems. */
export interface Checked {
  evalSets: string[];
  timeline: string[];
  warnings: string[];
  write(folder: string): Promise<ManifestPart>;
}

export interface TaskRequest {
  recipe: TaskSettings;
  problems: Problems;
  /** Where the runs of a sweep keep what they have in common. */
  shared?: string | undefined;
  stops: Stop[];
  /** The files of prompts that phases keep their model steady on. */
  anchors: { sources: string | string[]; path: Path }[];
  /** Undefined if the model can't be used, which is then among the problems. */
  model: { tokenizer: ChatTokenizer; digest: string } | undefined;
  maxTokens: number;
}

export interface TaskKind {
  name: ChainPlan["stream"];
  protocol: Protocol;
  /** What one of its cases is called. */
  noun: string;
  /** The keys by which a phase names one period, and several. */
  keys: readonly ["period", "periods"] | readonly ["stage", "stages"];
  /** Completes "the recipe has …", and shows a first phase's place. */
  description: string;
  examplePlace(recipe: TaskSettings): string;
  /** The period that a user means, or why there is none. */
  periodNamed(written: string | number, recipe: TaskSettings): { period: string } | { fault: string };
  isBefore(period: string, other: string, recipe: TaskSettings): boolean;
  /** Adds to `problems` all that is wrong. The recipe's probes are among what it returns. */
  check(request: TaskRequest, job: Job): Promise<Checked[]>;
}
