export interface Inference {
  clusterBy?: "row" | "company" | undefined;
  /** How many intervals must all hold together. */
  tests?: number;
  /** Whether periods count equally, and not by how much they tell. */
  equalPeriods?: boolean;
}
