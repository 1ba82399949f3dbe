// What a way of learning is. The chain gives it batches, and saves, resumes, evaluates and counts for it.

import { uniq } from "es-toolkit";
import { z } from "zod";
import type { ChatTokenizer } from "../core/chat/tokenizer.js";
import type { Trajectory } from "../core/episodes/environment.js";
import type { SampledTurn } from "../core/episodes/history.js";
import type { GenerationContext } from "../core/generate/generate.js";
import type { Form } from "../core/generate/runaway.js";
import type { Example, Step } from "../core/learner.js";
import type { FileKind } from "../core/manifest.js";
import type { Memory } from "../core/memory.js";
import type { Schedule } from "../core/plan.js";
import type { Episode } from "../core/task.js";
import type { ModelConfig } from "../engines/checkpoint/model-config.js";
import { layersWith } from "../engines/checkpoint/model-shape.js";
import type { PhaseSetup, Scorer, Switches, Trainer, TrainingRow, TttConfig } from "../engines/contract.js";
import type { Primitive } from "../engines/primitives.js";
import type { Job } from "../support/job.js";
import type { ShortCalls } from "./reflection/short-calls.js";

/** A rollout on a training row, judged. */
export interface JudgedRollout {
  example: Example;
  /** Undefined in an environment, where `prompt` is the first turn's. */
  episode?: Episode;
  prompt: Int32Array;
  samples: Sample[];
}

export interface Sample {
  /** With the stop token, if one was reached. In an environment, these two are of all its turns. */
  tokens: number[];
  output: string;
  reward: number;
  /** Only an environment or a user's scorer gives feedback. */
  feedback?: string;
  /** In an environment: the whole episode, and each turn's prompt and tokens. */
  trajectory?: Trajectory;
  turns?: SampledTurn[];
}

export interface AttemptOptions {
  memory?: Memory;
  samples?: number;
  temperature?: number;
  /** In an environment: the tokens of context that are kept free, for a hint that is added later. */
  spare?: number;
  /** In an environment: a teacher plays, shown one hint for each example. Its rewards aren't the step's. */
  teacher?: { hints: string[]; switches: Switches };
}

/** What one step works with. All that it asks of a model is counted in the cost. */
export interface StepContext<Settings = unknown, Scratch = unknown> {
  settings: Settings;
  /** Counted from 1. */
  step: number;
  batch: Example[];
  /** All the phase's examples. */
  examples: Example[];
  memory: Memory;
  /** The most tokens that this method's part of the memory may take. */
  budget: number;
  /** What the step before returned. */
  scratch: Scratch | undefined;
  /** The phase's seed. Draws made from it and `step` are the same after a resume. */
  seed: number;
  tokenizer: ChatTokenizer;
  engine: Pick<Scorer, "score" | "scoreTop">;
  /** What `generate` takes, to sample from the model as it is now. */
  generation: GenerationContext & { tokenizer: ChatTokenizer };
  /** The most that an attempt writes. */
  maxNewTokens: number;
  /** Answers and scores: by default once, greedily, with `memory`. */
  attempt(examples: Example[], options?: AttemptOptions): Promise<JudgedRollout[]>;
  /** The reflecting model's reply to each prompt. One that repeats itself, or runs on past its `form`, is ended early. */
  reflect(prompts: string[], form?: Form): Promise<string[]>;
  /** The same model, asked for one short field at a time. */
  short: ShortCalls;
}

export type PenaltyScale = Record<"weight" | "batchSize", number>;

/** A step changes nothing itself, so one that is stopped leaves no trace. */
export interface Outcome<Scratch = unknown> {
  /** One optimiser step is taken on these. */
  rows?: TrainingRow[];
  /** Subtracted from the rows' loss before it is logged. */
  lossOffset?: number;
  /** The rows' loss is multiplied by this before it is logged. */
  lossScale?: number;
  /** Multiplies these settings of the KL penalty in this step. */
  penaltyScale?: PenaltyScale;
  /** The mean reward of a teacher's own answers, which the student can't be expected to pass. */
  teacherReward?: number;
  /** Replaces the parts that it has. */
  memory?: Memory;
  /** JSON, saved with the state. */
  scratch?: Scratch;
  /** In place of `scratch`, where that depends on each row's weighted loss. */
  scratchAfter?(losses: number[]): Scratch;
  /** Logged with the step, and summed in the report. */
  counts?: Record<string, number>;
  /** Ends the phase before its schedule does. */
  done?: boolean;
}

export interface FinishContext<Settings>
  extends Pick<StepContext<Settings>, "settings" | "examples" | "memory" | "tokenizer"> {
  engine: Trainer;
  job: Job;
}

export interface MethodContext {
  model: ModelConfig;
  /** The TTT layers of the checkpoint that the phase starts from. */
  inherited: TttConfig | null;
  /** The mean length of its rows or of its period's prompts, whichever is shorter. Unknown until they are prepared. */
  rowTokens?: number | undefined;
  /** Reports what is wrong with one of the phase's settings. */
  problem: (key: string, message: string) => void;
}

export const FEEDBACK_KINDS = ["answer", "reward", "text"] as const;

export type FeedbackKind = (typeof FEEDBACK_KINDS)[number];

/** The steps that one feedback is learned in. */
export interface LessonPlan extends Pick<Method<unknown>, "step" | "update" | "writesItsRows"> {
  schedule: Schedule;
  /** Steps between KL penalties, unless the settings say. */
  klEvery: number;
}

/** How a method learns from feedback on a served reply. */
export interface Served {
  takes: FeedbackKind[];
  /** Follows the method's name, to say why it takes no other kind. */
  because: string;
  /** In place of a phase's defaults, which are made for many rows at once. */
  defaults: Record<string, unknown>;
  /** Where those of release 7ab7e41 differ. A setting that it lacked is undefined, which marks its learners. */
  formerDefaults?: Record<string, unknown>;
  /** Settings that only a server has. */
  settings?: z.ZodRawShape;
  /** The steps for a feedback that isn't learned as a phase's row would be. */
  planFor?(example: Example, settings: object, usual: Schedule): LessonPlan | undefined;
}

export interface Method<Settings, Scratch = unknown> {
  /** The least that it can learn from: any text, chats with right answers, or those and a scorer of its own answers. */
  needs: "text" | "answers" | "rewards";
  /** Whether its loss is on the targets of the rows that it is given, as `plan --row` marks them. */
  imitates?: true;
  /** Whether it only keeps what it is shown, so that no scorer bears on what it learns. */
  neverAnswers?: true;
  /** Whether it only makes its rows searchable, so that no model reads them. */
  onlyIndexes?: true;
  /** What it learns from in an environment: episodes that it plays, or a teacher's that passed. Unset if it can't. */
  episodes?: "attempts" | "demonstrations";
  /** The prepared file that it learns from, if not `train`. */
  source?(settings: Settings): FileKind;
  /** Whether it must know when each text is from, and what it is about. */
  isDated?(settings: Settings): boolean;
  /** Whether it gives each row the earlier documents on its subject. */
  readsEarlier?(settings: Settings): boolean;
  /** Whether it makes up the rows that it trains on, though it needs only text. */
  writesItsRows?(settings: Settings): boolean;
  /** Whether it chooses what to replay at each step. It is given every earlier row, and its batches leave room for them. */
  reviews?: true;
  /** About how many tokens it adds to each prepared row, for the plan's estimates. */
  addedTokens?: number;
  /** What it needs of an engine beyond what all can do. */
  primitives?(settings: Settings): Primitive[];
  /** What decides its result besides its setup, schedule and rows. By default all its settings, unless it needs only text. */
  rule?(settings: Settings): object | undefined;
  /** What it attaches to the model and trains. */
  setup?(settings: Settings, context: MethodContext): Omit<PhaseSetup, "seed">;
  /** The part of the memory that it writes, and that part's default budget. */
  remembers?: { part: keyof Memory; tokens: (context: number) => number };
  /** Unset if a server can't learn this way. */
  served?: Served;
  schedule(settings: Settings, rows: number, problem: MethodContext["problem"]): Schedule;
  /** Changes the phase's examples once, before the first step. */
  arrange?(examples: Example[], settings: Settings): Example[];
  /** `checkpoint` is the folder of the model that the phase started from. */
  step(context: StepContext<Settings, Scratch>, checkpoint: string): Outcome<Scratch> | Promise<Outcome<Scratch>>;
  /** Applies a step's gradient in AdamW's place, and returns its norm and the rate. */
  update?(
    engine: Trainer,
    settings: Settings,
    step: number,
    schedule: Schedule,
  ): Promise<Record<"gradNorm" | "learningRate", number>>;
  /** The method's last work before the hand-over, on the weights that are handed on. `tokens` are those that it read. */
  finish?(context: FinishContext<Settings>): Promise<{ memory: Memory; tokens: number }>;
  /** Why the phase learned nothing, if it didn't. `counts` are the sums over its steps. */
  shortfall?(counts: Record<string, number>, steps: Step[]): string | undefined;
}

export const layerList = z.array(z.int().min(0)).transform((layers) => uniq(layers).sort((a, b) => a - b));

/** The default sparse layer set. */
export function everySixth(layers: number[]): number[] {
  return layers.filter((_, place) => place % 6 === 0);
}

export function checkLayers(layers: number[], { model, problem }: MethodContext): void {
  const absent = layers.filter((layer) => layer >= model.layers);
  if (absent.length === 0) return;
  const them = absent.length > 1 ? "them" : "it";
  problem("layers", `has ${absent.join(", ")}, but the model's layers are 0 to ${model.layers - 1}. Remove ${them}.`);
}

export function checkLayersHave(part: "output" | "gated", layers: number[], { model, problem }: MethodContext): void {
  const suitable = layersWith(model, part);
  const lacking = layers.filter((layer) => layer < model.layers && !suitable.includes(layer));
  if (lacking.length === 0) return;
  const lack = `this ${model.type} model has no ${part === "gated" ? "gated MLP" : "output projection"}`;
  const remedy = suitable.length > 0 ? `Choose among ${suitable.join(", ")}.` : "Use lora.";
  problem("layers", `has ${lacking.join(", ")}, where ${lack}. ${remedy}`);
}

/** The tokens for a method's part of the memory. */
export function budgetOf<Settings extends object>(
  { method, settings }: { method: Method<Settings>; settings: Settings },
  model: ModelConfig,
): number {
  const memoryTokens = Reflect.get(settings, "memoryTokens") as number | undefined;
  return memoryTokens ?? Math.floor(method.remembers?.tokens(model.context) ?? 0);
}

/** A method that trains no weights attaches nothing, and keeps the fast weights that it inherits. */
export function setupOf<Settings>(
  method: Method<Settings>,
  settings: Settings,
  context: MethodContext,
): Omit<PhaseSetup, "seed"> {
  return method.setup?.(settings, context) ?? { lora: null, ttt: context.inherited, tensors: [] };
}
