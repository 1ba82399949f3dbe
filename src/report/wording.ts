// What a report calls things, which depends on whether its rows are filings or a recipe's stages.
import type { Chain } from "../gain/chain.js";

export interface Wording {
  /** The verdict's measure, and the plain one. */
  skill: string;
  plain: string;
  /** The rows that the verdict rests on. */
  rows: string;
  period: string;
  /** How the verdict is measured. */
  method: string;
  /** Said of a phase's gain on its own period. */
  caveat: string;
}

export const WORDING: Record<Chain["stream"], Wording> = {
  filings: {
    skill: "Balanced accuracy, format aside",
    plain: "Accuracy",
    rows: "Walk-forward",
    period: "Period",
    method:
      "In balanced accuracy within each period, against the same model with no memory, with a paired 95% interval. " +
      "An answer that can't be parsed counts as the likelier label. So neither the format nor the market's direction earns anything.",
    caveat: "not causal",
  },
  stages: {
    skill: "Reward, balanced if by label",
    plain: "Plain reward",
    rows: "Stages learned",
    period: "Stage",
    method:
      "The latest state on the held-out rows of the stages that it has reached, against the same model with no memory, with a paired 95% interval. " +
      "Where answers are labels, it is in balanced accuracy, and one that can't be parsed counts as the likelier label.",
    caveat: "",
  },
};
