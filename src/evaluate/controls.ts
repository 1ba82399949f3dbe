// What a phase's state is compared with.

import type { PlannedPhase, Training } from "../core/plan.js";
import type { State } from "../core/state.js";
import type { Control } from "../gain/prediction.js";
import { bagOfWords } from "./bag-of-words/predictor.js";
import type { EvaluationContext } from "./context.js";
import { type Predictor, predictorOf } from "./stored-answers.js";

/** The states around one phase. */
export interface PhaseStates {
  phase: PlannedPhase;
  stateless: State;
  /** What it started from, what it handed on, and the steps between. */
  previous: State;
  state: State;
  steps: number;
  /** Where it tried several trainings, the one that won. */
  chosen?: Training | undefined;
  /** Trains the phase again from the base model. Undefined unless that is planned. */
  reset: (() => Promise<State>) | undefined;
}

interface ControlRule {
  /** Whether it also answers the verdict's rows, and not just the held-out ones. */
  walksForward: boolean;
  /** Undefined where the phase doesn't have this control. */
  respondent(states: PhaseStates, context: EvaluationContext): Promise<Predictor | undefined>;
}

function isAsked(control: Control, { recipe }: EvaluationContext): boolean {
  return recipe.evaluate.controls.includes(control);
}

/** In the order in which they are asked, which loads each checkpoint as seldom as can be. */
export const CONTROL_RULES: [Control, ControlRule][] = [
  ["stateless", { walksForward: true, respondent: async ({ stateless }, context) => predictorOf(stateless, context) }],
  [
    "fast-weights-off",
    {
      walksForward: false,
      respondent: async ({ state }, context) =>
        state.checkpoint.ttt && context.recipe.evaluate.fastWeights ? predictorOf(state, context, false) : undefined,
    },
  ],
  [
    "reset",
    { walksForward: false, respondent: async ({ reset }, context) => reset && predictorOf(await reset(), context) },
  ],
  [
    "previous",
    {
      walksForward: true,
      respondent: async ({ previous }, context) =>
        isAsked("previous", context) ? predictorOf(previous, context) : undefined,
    },
  ],
  [
    "bag-of-words",
    {
      walksForward: true,
      respondent: async ({ phase }, context) =>
        isAsked("bag-of-words", context) ? bagOfWords(phase, context) : undefined,
    },
  ],
];
