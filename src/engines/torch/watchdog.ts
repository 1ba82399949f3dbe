// Tells a kernel that hangs from one that is only slow.
import { TIMEOUT_ADVICE, timeoutSeconds } from "../../support/limits.js";
import { DEFAULT_TIMEOUT } from "../settings.js";

export const TICK_SECONDS = 0.25;

/** A call with no progress gets this many times the engine.timeout that a recipe sets. */
const IDLE_CALL_FACTOR = 15;
/** Seconds without progress once a stop is asked for. Saving gets more, since a shared disk may pause. */
const GRACE = { call: 5, saving: 15 };

const SAVING = ["save_state", "export_changes"];

interface WatchedCall {
  method: string;
  seconds: number;
  idleSeconds: number;
  longestIdle: number;
}

/** Counts ticks, not the clock, so that suspending the controller isn't taken for the kernel's silence. */
export class Watchdog {
  private readonly idleLimit: number;
  private silentSeconds = 0;
  private call?: WatchedCall | undefined;
  /** For each method, how long its last call went without progress. */
  private readonly pauses = new Map<string, number>();

  constructor(private readonly silenceLimit: number) {
    const isSetByRecipe = silenceLimit !== DEFAULT_TIMEOUT && !process.env.GAINCHAIN_TIMEOUT;
    this.idleLimit = isSetByRecipe ? silenceLimit * IDLE_CALL_FACTOR : timeoutSeconds("kernel");
  }

  began(method: string): void {
    this.call = { method, seconds: 0, idleSeconds: 0, longestIdle: 0 };
  }

  ended(): void {
    if (this.call) this.pauses.set(this.call.method, this.call.longestIdle);
    this.call = undefined;
  }

  /** A heartbeat shows only that the process lives. */
  heard(sign: "heartbeat" | "progress"): void {
    this.silentSeconds = 0;
    if (this.call && sign === "progress") this.call.idleSeconds = 0;
  }

  /** Killing a kernel that works would lose the steps since the last save, so the grace follows the kernel's pace. */
  private graceFor({ method, seconds, idleSeconds }: WatchedCall): number {
    const usual = Math.max(GRACE.call, 3 * (this.pauses.get(method) ?? 0));
    if (!SAVING.includes(method) || this.silentSeconds > GRACE.call) return usual;
    // Closing a file on a network disk waits for what was written to it, which can take as long again.
    return Math.max(usual, GRACE.saving, seconds - idleSeconds);
  }

  /** Says how the kernel hangs, if it does. The first line stands by itself. */
  tick(isStopping: boolean): string | undefined {
    const { call } = this;
    this.silentSeconds += TICK_SECONDS;
    if (this.silentSeconds > this.silenceLimit) {
      return `The kernel hung: it gave no answer for ${this.silenceLimit} seconds (engine.timeout).`;
    }
    if (!call) return undefined;
    call.seconds += TICK_SECONDS;
    call.idleSeconds += TICK_SECONDS;
    call.longestIdle = Math.max(call.longestIdle, call.idleSeconds);
    const limit = isStopping ? Math.min(this.idleLimit, this.graceFor(call)) : this.idleLimit;
    if (call.idleSeconds <= limit) return undefined;
    const when = call.method === "configure" ? "while starting" : `in ${call.method}`;
    return `The kernel hung ${when}: it made no progress for ${limit} seconds.\n${TIMEOUT_ADVICE}`;
  }
}
