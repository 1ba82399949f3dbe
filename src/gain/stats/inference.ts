import type { Row } from "../prediction.js";

export interface IntervalOptions {
  /** In place of `clusterBy`: rows for which it is the same may depend on each other. */
  clusterOf?: (row: Row) => string;
  clusterBy?: "row" | "company" | undefined;
  /** How many intervals must all hold together. */
  tests?: number;
  /** Whether periods count equally, and not by how much they tell. */
  equalPeriods?: boolean;
}
