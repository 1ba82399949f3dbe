import type { Arm } from "../../gain/prediction.js";

export interface Spent {
  /** Read and written. */
  tokens: number;
  /** Seconds times the number of processes. */
  deviceSeconds: number;
}

/** One entry of a phase's cost.json. Training's cost is in its steps. */
export interface EvaluationCost extends Spent {
  /** Names the stored result, which counts once however many phases use it. */
  key: string;
  /** `answering` is the chain's answers that the verdict rests on, which are all that using it would cost. */
  purpose: Arm | "answering" | "online" | "within" | "loss-by-position" | "ranking";
}
