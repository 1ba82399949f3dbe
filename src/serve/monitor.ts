// What /health and /metrics say. No label holds anything that a caller chose, so the number of series is bounded.

import type { MiddlewareHandler } from "hono";
import { routePath } from "hono/route";
import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";
import type { Completion } from "./choice.js";
import type { Queue } from "./guards.js";
import type { Learners } from "./learners/learners.js";
import type { States } from "./states/states.js";

const PREFIX = "gainchain_";

interface Watched {
  states: States;
  learners: Learners | undefined;
  queue: Queue;
}

export class Monitor {
  /** Not the library's global one, which a program that embeds the server may use. */
  readonly registry = new Registry();
  /** Set once the server has a state to answer from. */
  watched?: Watched;
  /** Whether the state that the server should be on has failed to load. */
  isStuck = false;
  private readonly requests = this.counter("requests_total", "Requests, by route and status.", "route", "status");
  private readonly tokens = this.counter("tokens_total", "Tokens of replies: prompt, cached or completion.", "kind");
  private readonly deviceSeconds = this.counter("device_seconds_total", "The device's time on replies.");
  readonly moves = this.counter("moves_total", "Tries to move to another state: moved or failed.", "outcome");
  private readonly replySeconds = new Histogram({
    ...this.described("reply_seconds", "From a request to the end of its reply."),
    buckets: exponentialBuckets(0.05, 2, 13),
  });

  constructor() {
    this.gauge("ready", "1 if /health says that it is ready.", () => Number(this.status === "ready"));
    this.gauge("stuck", "1 while the state that it should be on fails to load.", () => Number(this.isStuck));
    this.gauge("queue", "Requests that are being answered or waiting.", () => this.watched?.queue.size);
    this.gauge("states_loaded", "States in the device's memory.", () => this.watched?.states.loaded);
    this.gauge("learners", "Learners in the folder.", () => this.watched?.learners?.count);
    this.gauge(
      "learners_behind",
      "Learners that are still on another state.",
      () => this.watched?.learners?.moves.behind.size,
    );
    const state: Gauge = new Gauge({
      ...this.described("state_info", "The state that is served."),
      labelNames: ["state"],
      collect: () => {
        state.reset();
        if (this.watched) state.set({ state: this.watched.states.current.model.state }, 1);
      },
    });
  }

  get status(): "starting" | "ready" | "failed" {
    if (!this.watched) return "starting";
    return this.watched.states.current.model.host.failsToStart ? "failed" : "ready";
  }

  /** A route is counted by its pattern, and whatever matches none as `/*`. */
  readonly countRequests: MiddlewareHandler = async (context, next) => {
    await next();
    this.requests.inc({ route: routePath(context, -1), status: context.res.status });
  };

  async countReply(reply: () => Promise<Completion>): Promise<Completion> {
    const stopTimer = this.replySeconds.startTimer();
    const completion = await reply();
    stopTimer();
    this.tokens.inc({ kind: "prompt" }, completion.promptTokens);
    this.tokens.inc({ kind: "cached" }, completion.cachedTokens);
    this.tokens.inc({ kind: "completion" }, completion.completionTokens);
    this.deviceSeconds.inc(completion.seconds);
    return completion;
  }

  private described(name: string, help: string) {
    return { name: PREFIX + name, help, registers: [this.registry] };
  }

  private counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ ...this.described(name, help), labelNames });
  }

  private gauge(name: string, help: string, read: () => number | undefined): void {
    const gauge: Gauge = new Gauge({ ...this.described(name, help), collect: () => gauge.set(read() ?? 0) });
  }
}
