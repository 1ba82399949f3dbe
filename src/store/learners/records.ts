// What a served learner's folder says. docs/serving.md describes the files.

import type { Step } from "../../core/learner.js";
import type { PlannedModel } from "../../core/plan.js";
import type { PhaseSetup } from "../../engines/contract.js";
import type { Spent } from "../run/results.js";

/** learner.json */
export interface LearnerRecord {
  formatVersion: number;
  name: string;
  /** The method's settings when the learner was made. */
  settings: { method: string };
  setup: PhaseSetup;
  /** The served state that it started from, which is also its stateless control. */
  model: PlannedModel;
  /** That state's gainchain.json, if it has one. */
  usage: object | null;
  /** Set if that state is a run's: the run's folder, and the phase's name and training id, which the base model lacks. */
  run?: { root: string; phase: string; id?: string | undefined };
}

/** One line of feedback.jsonl. A feedback counts from the moment that its line is whole. */
export interface FeedbackRecord {
  /** Counted from 1, and never used again. */
  t: number;
  time: string;
  /** The id of the reply that the feedback is about. */
  id: string;
  /** Which of the reply's choices, unless the first. */
  index?: number;
  /** A hash of the request, which makes a repeat of it idempotent. */
  key: string;
  /** A hash of the whole prompt, and the start of its last message. */
  prompt: string;
  question: string;
  output: string;
  answer?: string | undefined;
  reward?: number | undefined;
  text?: string | undefined;
  /** Set where a positive reward made the reply itself the right answer. */
  approves?: true;
  /** Where a right answer was given: how the reply scores, and the stateless model's to the same request. */
  scores?: { stateful: number; stateless: number; statelessOutput: string };
  steps: Step[];
  /** The cost of the stateless reply. */
  measuring?: Spent;
  /** Why the feedback taught nothing, if it didn't. */
  shortfall?: string;
  /** Set where it only repeats earlier feedback, now that what contradicted that has been taken back. */
  isRepeat?: true;
  /** When it was taken back. Only its number and its key are then left. */
  takenBack?: string;
}

/** Holds a number's place in the history. */
export function blankFeedback(t: number): FeedbackRecord {
  return { t, time: "", id: "", key: "", prompt: "", question: "", output: "", steps: [] };
}

/** The key stays, so that importing a log again doesn't bring the lesson back. */
export function takenBack({ t, key }: FeedbackRecord): FeedbackRecord {
  return { ...blankFeedback(t), key, takenBack: new Date().toISOString() };
}

export function isStanding(feedback: FeedbackRecord): boolean {
  return feedback.takenBack === undefined;
}

/** Whether it had a part in the learner's state. */
export function isLearned(feedback: FeedbackRecord): boolean {
  return isStanding(feedback) && !feedback.isRepeat;
}

/** One line of replies.jsonl. */
export interface ReplyCost extends Spent {
  id: string;
  time: string;
}
