// Retries with exponential backoff after transient errors.
import { setTimeout as sleep } from "node:timers/promises";
import { GainchainError } from "../errors.js";
import { type Job, throwIfStopped } from "../job.js";
import { duration } from "../words.js";

const FIRST_BACKOFF_SECONDS = 0.5;
const MAX_BACKOFF_SECONDS = 8;
/** Three of the Hub's rate-limit windows. A longer Retry-After means that a quota is spent. */
const MAX_RETRY_AFTER_SECONDS = 900;

export class TransientError extends GainchainError {
  constructor(
    message: string,
    /** Whether the server answered with an error, kept silent until the time-out, or the connection failed. */
    readonly kind: "answer" | "silence" | "connection",
    readonly retryAfterSeconds?: number,
    /** Overrides the backoff, for a server that needs longer waits and sends no Retry-After. */
    readonly backOffSeconds?: number,
  ) {
    super(message);
  }
}

export function isTransientStatus(status: number): boolean {
  return status === 408 || status === 429 || status >= 500;
}

/** Reads the Hub's `RateLimit`, OpenAI's `Retry-After-Ms` or the standard `Retry-After` header. */
export function retryAfterSeconds(status: number, headers: Headers): number | undefined {
  // The Hub sends this with every reply, so it is the reason only when no requests remain.
  const reset = status === 429 ? headers.get("ratelimit")?.match(/;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)/)?.[1] : undefined;
  const after = headers.get("retry-after") ?? "";
  return [
    Number(reset),
    Number.parseFloat(headers.get("retry-after-ms") ?? "") / 1000,
    /^[\d.]+$/.test(after) ? Number(after) : (Date.parse(after) - Date.now()) / 1000,
  ].find((seconds) => seconds > 0);
}

/**
 * Runs `attempt` until it ends without a TransientError, and announces each wait. An attempt that makes progress calls
 * `resetRetries`. An idle time-out has taken long already, so it is retried only once.
 */
export async function withRetries<Result>(
  job: Job,
  retries: number,
  attempt: (resetRetries: () => void) => Promise<Result>,
  isWorthRetrying: (error: TransientError) => boolean = () => true,
): Promise<Result> {
  let failures: TransientError[] = [];
  for (;;) {
    throwIfStopped(job);
    try {
      return await attempt(() => {
        failures = [];
      });
    } catch (error) {
      throwIfStopped(job);
      if (!(error instanceof TransientError)) throw error;
      const isSecondTimeout = error.kind === "silence" && failures.some(({ kind }) => kind === "silence");
      if (failures.length >= retries || isSecondTimeout || !isWorthRetrying(error)) throw error;
      const backoff = Math.min(FIRST_BACKOFF_SECONDS * 2 ** failures.length, MAX_BACKOFF_SECONDS);
      const seconds = error.retryAfterSeconds ?? error.backOffSeconds ?? backoff;
      const wait = duration(Math.ceil(seconds));
      if (seconds > MAX_RETRY_AFTER_SECONDS) {
        throw new TransientError(`${error.message} It asks for a wait of ${wait}.`, error.kind);
      }
      failures.push(error);
      const unprompted = error.backOffSeconds ? `Waiting ${wait}, and then trying again.` : "Trying again.";
      const next = error.retryAfterSeconds ? `Waiting ${wait}, as it asks, and then trying again.` : unprompted;
      job.emit({ type: "warning", message: `${error.message} ${next}` });
      // `sleep` rejects only at a stop, which the top of the loop reports.
      await sleep(seconds * 1000, undefined, { signal: job.signal }).catch(() => {});
    }
  }
}
