// Brings the learners along to the current state, one at a time, in the background.

import { messageOf, StoppedError } from "../../support/errors.js";
import { type Job, pause } from "../../support/job.js";
import { counted } from "../../support/words.js";
import { RequestError } from "../errors.js";
import type { Hold, States } from "../states/states.js";

/** A replay that failed may have lacked memory or disk. */
const RETRY_SECONDS = 600;

interface Movable {
  /** The names of those that are on another state of the run. */
  findBehind(): Promise<string[]>;
  /** Replays a learner's lessons on the current state, unless it is there already. */
  move(name: string, signal: AbortSignal): Promise<void>;
}

export class Moves {
  readonly behind = new Set<string>();
  private readonly failed = new Set<string>();
  private stopper = new AbortController();
  private running: Promise<void> = Promise.resolve();

  constructor(
    private readonly learners: Movable,
    private readonly states: States,
    private readonly job: Job,
  ) {}

  /** `previous` is held until the learners have left it, so that it isn't loaded again for each one that is asked. */
  start(previous?: Hold): void {
    this.failed.clear();
    this.stopper = new AbortController();
    this.running = this.moveAll(AbortSignal.any([this.stopper.signal, this.job.signal]), previous).catch((error) => {
      if (error instanceof StoppedError) return;
      this.job.emit({ type: "warning", message: `The learners couldn't be moved. ${messageOf(error)}` });
    });
  }

  /** The learner whose replay is under way stays as it was. */
  stop(): Promise<void> {
    this.stopper.abort();
    return this.running;
  }

  /** For a request that can't be answered from the learner's own state. A replay that has failed isn't repeated. */
  async moveNow(name: string): Promise<void> {
    if (!this.failed.has(name)) await this.moveOne(name, this.job.signal);
  }

  private async moveOne(name: string, signal: AbortSignal): Promise<void> {
    try {
      await this.learners.move(name, signal);
      this.behind.delete(name);
      this.failed.delete(name);
    } catch (error) {
      const wasDeleted = error instanceof RequestError && error.code === "learner_not_found";
      if (wasDeleted || signal.aborted || this.failed.has(name)) return;
      this.failed.add(name);
      const message = `The learner ${name} stays on its earlier state, and is tried again later. ${messageOf(error)}`;
      this.job.emit({ type: "warning", message });
    }
  }

  private async moveEach(signal: AbortSignal): Promise<void> {
    const names = await this.learners.findBehind();
    this.behind.clear();
    for (const name of names) this.behind.add(name);
    for (const name of names) if (!signal.aborted) await this.moveOne(name, signal);
    const moved = names.length - this.behind.size;
    const message = `Moved ${counted(moved, "learner")} to ${this.states.current.model.state}`;
    if (moved > 0) this.job.emit({ type: "info", message });
  }

  private async moveAll(signal: AbortSignal, previous: Hold | undefined): Promise<void> {
    await this.moveEach(signal).finally(() => previous?.release());
    while (this.behind.size > 0) {
      await pause(RETRY_SECONDS, { signal });
      await this.moveEach(signal);
    }
  }
}
