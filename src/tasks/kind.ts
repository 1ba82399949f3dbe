// The interface of a kind of task: its recipe key, and how its sources are found, checked and written as JSONL.

import type { z } from "zod";
import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import type { Endpoint } from "../core/generate/endpoint-settings.js";
import type { Assignment, Written } from "../core/generate/writer.js";
import type { FileKind } from "../core/manifest.js";
import type { Protocol } from "../gain/chain.js";
import type { ManifestPart } from "../store/prepared.js";
import type { Job } from "../support/job.js";
import type { Path, Problems } from "../support/problems.js";
import type { PromptSettings } from "./filings/prepare/prompt.js";
import type { DataSettings } from "./filings/settings.js";
import type { Intake } from "./intake/intake.js";
import type { StageSettings } from "./stages/settings.js";

/** The parts of a recipe that every kind of task reads. A kind extends this with its own key. */
export interface TaskSettings {
  seed: number;
  data: DataSettings;
  prompt: PromptSettings;
  probes: StageSettings[];
  evaluate: {
    replyWords?: number | undefined;
    judge?: Endpoint | undefined;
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

/** A recipe as far as it could be read. */
export interface TaskDraft<Recipe = TaskSettings> {
  recipe: Recipe;
  problems: Problems;
  /** For a chain that grows: decides what each period takes. Without it, each has all that is dated in it. */
  intake?: Intake | undefined;
}

export interface TaskRequest<Recipe = TaskSettings> extends TaskDraft<Recipe> {
  /** Where the runs of a sweep keep what they have in common. */
  shared?: string | undefined;
  stops: Stop[];
  /** The files of prompts for phases' KL penalties. */
  anchors: { sources: string | string[]; path: Path }[];
  /** Undefined if the model can't be used, which is then among the problems. */
  model: { tokenizer: ChatTokenizer; digest: string } | undefined;
  maxTokens: number;
  /** Asks the recipe's first writer, if it has one. Gives undefined where that is left for the run. */
  write?: ((assignment: Assignment) => Promise<Written | undefined>) | undefined;
}

/** A recipe's sources. They are read when first needed, and only once. */
export interface OpenTask<Recipe = TaskSettings> {
  /** What `periods: all` stands for, in order. */
  periods(): Promise<string[]>;
  /** Adds to `problems` all that is wrong. The recipe's probes are among what it returns. */
  check(request: TaskRequest<Recipe>): Promise<Checked[]>;
}

/** The folder against which a relative path is resolved, given where the recipe has that path. */
export type BaseFolderOf = (...place: Path) => string;

export interface TaskKind<Recipe extends TaskSettings = TaskSettings> {
  /** The recipe key that selects this kind. Plans store it as `stream`. */
  name: string;
  /** The schema of that key, which must be optional. Null for filings, the kind of a recipe that selects none. */
  settings: z.ZodType | null;
  protocol: Protocol;
  /** What one of its cases is called. */
  noun: string;
  /** Whether its cases belong to companies, by which intervals can be clustered. */
  hasCompanies: boolean;
  /** The keys by which a phase names one period, and several. */
  keys: readonly ["period", "periods"] | readonly ["stage", "stages"];
  /** Completes "the recipe has …". */
  description: string;
  /** The probes of a recipe that has no `probes` key. */
  defaultProbes?: StageSettings[];
  /** `data.validation` where a phase needs it, for a kind whose validation rows cost no training rows. */
  defaultValidation?: number;
  /** How a first phase might name its period, for error messages. */
  examplePlace(recipe: Recipe): string;
  /** The period that a user means, or why there is none. */
  periodNamed(name: string | number, recipe: Recipe): { period: string } | { fault: string };
  isBefore(period: string, other: string, recipe: Recipe): boolean;
  /** The recipe, with this kind's paths made absolute. */
  resolvePaths(recipe: Recipe, baseFolderOf: BaseFolderOf): Recipe;
  /** The files, folders and globs that it reads, which no run may overwrite. */
  inputs(recipe: Recipe): (string | string[] | undefined)[];
  /** The endpoint that acts in one of these periods in place of the model, if any. */
  actorOf?(periods: string[] | "all", recipe: Recipe): Endpoint | undefined;
  /** The most tokens of a prompt in a period of plain text. By default the mean length of its held-out rows. */
  textPromptTokens?(recipe: Recipe): number;
  open(draft: TaskDraft<Recipe>, job: Job): OpenTask<Recipe>;
}
