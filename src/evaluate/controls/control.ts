// The control seam: what a phase's state is compared with. To add one, write its descriptor and list it in registry.ts.

import type { Message } from "../../core/chat/messages.js";
import type { Memory } from "../../core/memory.js";
import type { ChainPlan, PlannedPhase } from "../../core/plan.js";
import type { RetrievalSettings } from "../../core/retrieval/prompt.js";
import type { ChatLine } from "../../core/rows.js";
import type { Answer, CaseSet, PreparedTask } from "../../core/task.js";
import type { ControlWording } from "../../gain/chain.js";
import type { Spent } from "../../store/run/results.js";
import type { RunFolder } from "../../store/run/run-folder.js";
import type { Job } from "../../support/job.js";

/** Gives a set's answers and the key that they are stored under, or undefined if they can't be had. */
export type Predictor = (
  set: CaseSet,
) => Promise<(Spent & { key: string; answers: (Answer | undefined)[] }) | undefined>;

/** The messages that a model is shown in place of a question's prompt. They must leave room for `replyTokens`. */
export type PromptEditor = (question: ChatLine, replyTokens: number) => Message[] | Promise<Message[]>;

/** A state as seen from a phase: `previous` is what it started from, and `trained` what it handed on. */
export type StateRole = "stateless" | "trained" | "reset" | "previous";

export interface ControlContext {
  folder: RunFolder;
  plan: ChainPlan;
  task: PreparedTask;
  recipe: { evaluate: { retrieval?: RetrievalSettings | undefined } };
  job: Job;
}

/** The language model answers, in one of the phase's states. */
interface ModelPrediction {
  state: StateRole;
  fastWeights?: false;
  /** What is added to the state's memory. */
  memory?(phase: PlannedPhase, context: ControlContext): Memory;
  /**
   * For a prompt that depends on the question. Answers are stored by the content of the edited prompts.
   * Texts and episodes have no prompt, so such a control doesn't answer them.
   */
  promptEditor?(phase: PlannedPhase, context: ControlContext): PromptEditor;
}

/** Something other than the language model answers. `plan --time` can't time it. */
interface CustomPrediction {
  predictor(phase: PlannedPhase, context: ControlContext): Predictor;
}

export interface ControlDescriptor<Name extends string = string> extends ControlWording {
  name: Name;
  /** Otherwise it runs only if `evaluate.controls` names it. */
  runsByDefault: boolean;
  /** Whether it answers the verdict's rows as well as the held-out ones. */
  answersVerdictRows: boolean;
  /**
   * It is left out where answers aren't classes, questions aren't on documents, the phase isn't trained, or the state
   * has no fast weights.
   */
  needs: ("classes" | "documents" | "training" | "fast weights")[];
  predicts: ModelPrediction | CustomPrediction;
}
