// The sizes past which input is refused, and how long a wait may last. docs/recipes.md states them.

import { InputError } from "./errors.js";
import { bytes, count } from "./words.js";

export const LIMITS = {
  /** The largest 10-Ks have main documents of tens of megabytes. */
  documentBytes: 250e6,
  /** A line may hold all of one company's filings. */
  lineBytes: 125e6,
  /** A Parquet file is read one row group at a time. */
  rowGroupBytes: 1e9,
  /** The depth of nested lists and objects, in a recipe or a row. */
  nesting: 100,
  recipeBytes: 1e6,
  /** The size of a stage's training rows, or of its held-out rows. They are all held in memory. */
  stageRows: 2e6,
  stageBytes: 1e9,
  /** The size of a task module's rows, which may be endless, and pass between processes in one message. */
  taskBytes: 250e6,
  /** The runs of a sweep: its combinations times its seeds. */
  runs: 1000,
  phases: 1000,
  /** The candidates that one phase chooses among. */
  candidates: 100,
  /** The steps of one phase, and the rows that it reads over all its steps. */
  steps: 1e6,
  rowsRead: 1e8,
  /** `plan --time` writes no larger checkpoint and saved state, and waits no longer for a method that reflects. */
  timedWriteBytes: 2e9,
  timedReflectionSeconds: 120,
  /** From this size, a background process writes a whole checkpoint while the chain goes on. */
  backgroundWriteBytes: 500e6,
};

export const STAGE_LIMIT = `the limit of ${count(LIMITS.stageRows)} rows or ${bytes(LIMITS.stageBytes)}`;

/** Seconds without progress. A model's server may queue a request, and a kernel may be compiling. */
const TIMEOUTS = { download: 120, endpoint: 900, kernel: 900, userCode: 600, environment: 300, program: 60 };

export type WaitKind = keyof typeof TIMEOUTS;

export const TIMEOUT_ADVICE = "If it only needs longer, set GAINCHAIN_TIMEOUT to more seconds.";

export function timeoutSeconds(kind: WaitKind): number {
  const seconds = process.env.GAINCHAIN_TIMEOUT;
  if (!seconds) return TIMEOUTS[kind];
  // Node's timers fire at once when they are set beyond 24 days.
  if (Number(seconds) > 0) return Math.min(Number(seconds), 2e6);
  throw new InputError(`GAINCHAIN_TIMEOUT is ${JSON.stringify(seconds)}, but it must be a number of seconds above 0.`);
}
