import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { StoppedError } from "./errors.js";
import type { CodeHistory } from "./user-code/code.js";

/** Where a run is, as data. The progress of other commands has none of these. */
export interface RunPosition {
  activity?: "preparing" | "training" | "evaluating";
  /** Absent before the first phase. */
  phase?: string;
  /** While a phase trains, and in the evaluations between its steps: the steps taken so far. */
  step?: number;
  /** The name of the state that is trained or evaluated. */
  state?: string;
  /** The rows that are evaluated. */
  set?: { period: string; kind: string };
  /** Where the evaluated state has fast weights: whether they are on. */
  fastWeights?: boolean;
}

export interface ProgressEvent extends RunPosition {
  type: "progress";
  /** A title for people. Programs should read the fields of `RunPosition`. */
  task: string;
  unit: "tokens" | "bytes" | "filings" | "rows" | "steps" | "episodes" | "companies" | "packages";
  done: number;
  /** Null when it can't be known before the end. */
  total: number | null;
  perSecond: number | null;
  secondsLeft: number | null;
  /** Such as the step and its loss. */
  detail?: string;
}

export type JobEvent = { type: "info" | "warning"; message: string } | ProgressEvent;

/** How long work reports to its caller, and how the caller stops it. */
export interface Job<Event = never> {
  emit: (event: JobEvent | Event) => void;
  signal: AbortSignal;
  /** Where the work is on a run folder. */
  codeHistory?: CodeHistory;
}

export function throwIfStopped({ signal }: Pick<Job, "signal">): void {
  if (signal.aborted) throw new StoppedError();
}

/** Throws a StoppedError as soon as the job is stopped. */
export function pause(seconds: number, job: Pick<Job, "signal">): Promise<void> {
  return sleep(1000 * seconds, undefined, { signal: job.signal }).catch(() => throwIfStopped(job));
}

export async function untilStopped({ signal }: Pick<Job, "signal">): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
}

export function isProgress(event: { type: string }): event is ProgressEvent {
  return event.type === "progress";
}

/** A job whose progress events get the fields of `position`, unless inner work has already set them. */
export function withPosition<Event extends { type: string }>(job: Job<Event>, position: () => RunPosition): Job<Event> {
  return { ...job, emit: (event) => job.emit(isProgress(event) ? { ...position(), ...event } : event) };
}

export type Meter = (done: number, detail?: string) => void;

/** Reports a task's progress. Work done before a resume counts towards the total, but not the rate. */
export function meter(job: Job, task: string, unit: ProgressEvent["unit"], total: number | null, start = 0): Meter {
  const startedAt = performance.now();
  return (done, detail) => {
    const perSecond = done > start ? (done - start) / ((performance.now() - startedAt) / 1000) : null;
    const secondsLeft = perSecond && total !== null ? Math.max(0, total - done) / perSecond : null;
    job.emit({ type: "progress", task, unit, done, total, perSecond, secondsLeft, ...(detail && { detail }) });
  };
}

export interface JobOptions {
  /** Stops the work at the next safe point, with a StoppedError. */
  signal?: AbortSignal;
}

/** Events as they happen; the last is `done`, and holds the result. */
export type Events<Result, Event = never> = AsyncGenerator<JobEvent | Event | { type: "done"; result: Result }, void>;

/** Runs `work` while its events are iterated. Leaving the loop early stops it as the signal would. */
export async function* eventsOf<Result, Event = never>(
  options: JobOptions,
  work: (job: Job<Event>) => Promise<Result>,
): Events<Result, Event> {
  const loopLeft = new AbortController();
  const signal = AbortSignal.any([loopLeft.signal, ...(options.signal ? [options.signal] : [])]);
  const queued: (JobEvent | Event)[] = [];
  let wake = (): void => {};
  let running = true;
  const outcome = work({
    signal,
    emit: (event) => {
      queued.push(event);
      wake();
    },
  });
  const settled = Promise.allSettled([outcome]).then(() => {
    running = false;
    wake();
  });
  try {
    while (running || queued.length > 0) {
      if (queued.length === 0) await new Promise<void>((resolve) => (wake = resolve));
      yield* queued.splice(0);
    }
    yield { type: "done", result: await outcome };
  } finally {
    loopLeft.abort();
    await settled;
  }
}

/** For callers who want only the result. */
export async function resultOf<Event extends { type: string }>(
  events: AsyncIterable<Event>,
): Promise<Extract<Event, { type: "done" }> extends { result: infer Result } ? Result : never> {
  for await (const event of events) {
    if (event.type === "done" && "result" in event) return event.result as never;
  }
  throw new Error("The events ended without a result.");
}
