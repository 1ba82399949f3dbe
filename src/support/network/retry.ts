// Trying a request again after a fault that may pass.
import { setTimeout as sleep } from "node:timers/promises";
import { GainchainError } from "../errors.js";
import { type Job, throwIfStopped } from "../job.js";
import { duration } from "../words.js";

const FIRST_WAIT_SECONDS = 0.5;
const LONGEST_OWN_WAIT_SECONDS = 8;
/** Three of the Hub's windows. A server that asks for more has a quota that is spent, not a rate. */
const LONGEST_ASKED_WAIT_SECONDS = 900;

export class TransientError extends GainchainError {
  constructor(
    message: string,
    /** Whether the server answered with an error, kept silent until the time-out, or the connection failed. */
    readonly kind: "answer" | "silence" | "connection",
    readonly retryAfterSeconds?: number,
    /** For a server that needs longer waits than the usual ones, and doesn't ask for them. */
    readonly backOffSeconds?: number,
  ) {
    super(message);
  }
}

export function isTransientStatus(status: number): boolean {
  return status === 408 || status === 429 || status >= 500;
}

/** How long a refusal says to wait: in the Hub's `RateLimit`, OpenAI's `Retry-After-Ms` or the standard header. */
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
 * Runs `attempt` until it ends without a PassingError, and announces each wait. An attempt that calls `gained` starts
 * the count of failures afresh. A time-out has taken long already, so only one in a row is tried again.
 */
export async function withRetries<Result>(
  job: Job,
  retries: number,
  attempt: (gained: () => void) => Promise<Result>,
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
      const isSecondSilence = error.kind === "silence" && failures.some(({ kind }) => kind === "silence");
      if (failures.length >= retries || isSecondSilence || !isWorthRetrying(error)) throw error;
      const usual = Math.min(FIRST_WAIT_SECONDS * 2 ** failures.length, LONGEST_OWN_WAIT_SECONDS);
      const seconds = error.retryAfterSeconds ?? error.backOffSeconds ?? usual;
      const wait = duration(Math.ceil(seconds));
      if (seconds > LONGEST_ASKED_WAIT_SECONDS) {
        throw new TransientError(`${error.message} It asks for a wait of ${wait}.`, error.kind);
      }
      failures.push(error);
      const ownWait = error.backOffSeconds ? `Waiting ${wait}, and then trying again.` : "Trying again.";
      const next = error.retryAfterSeconds ? `Waiting ${wait}, as it asks, and then trying again.` : ownWait;
      job.emit({ type: "warning", message: `${error.message} ${next}` });
      // It fails only at a stop, which the top of the loop reports.
      await sleep(seconds * 1000, undefined, { signal: job.signal }).catch(() => {});
    }
  }
}
