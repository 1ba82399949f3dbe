// An engine's whole life: started on first use, replaced after a crash or a hang, and closed.

import type { Job } from "../support/job.js";
import { type BaseEngine, type Engine, EngineCrashError, type OpenedCheckpoint } from "./contract.js";

/** A chain's `Session` and a server's `Host` extend it, and `withModel` uses it as it is. */
export class Supervisor<Supervised extends BaseEngine = Engine> {
  protected engine?: Supervised | undefined;

  constructor(
    private readonly open: () => Promise<Supervised>,
    protected readonly job: Job,
    protected readonly restarts = 0,
    /** Loaded into each new engine. */
    private readonly checkpoint?: OpenedCheckpoint,
  ) {}

  /** Readies each new engine. If it throws, that engine is closed. */
  protected async prepare(engine: Supervised): Promise<void> {
    if (!this.checkpoint) return;
    const { folder, base, changes, quantization } = this.checkpoint;
    await engine.load(folder, { ...this.job, base, changes, quantization });
  }

  /** The running engine, or a new one if there is none. */
  async started(): Promise<Supervised> {
    if (this.engine) return this.engine;
    const engine = await this.open();
    await this.prepare(engine).catch(async (error) => {
      await engine.close();
      throw error;
    });
    this.engine = engine;
    return engine;
  }

  /** Runs `work` again after each crash, `restarts` times at most. `onRestart` comes before each repeat. */
  async withRestarts<Result>(
    work: () => Promise<Result>,
    onRestart?: (crash: EngineCrashError, restart: number) => Promise<void>,
  ): Promise<Result> {
    for (let restart = 1; ; restart++) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof EngineCrashError) || restart > this.restarts) throw error;
        await onRestart?.(error, restart);
      }
    }
  }

  /** Closes a crashed engine, so that the next use starts a new one. */
  protected async restart(crash: EngineCrashError, detail = ""): Promise<void> {
    this.job.emit({ type: "warning", message: `${crash.message.split("\n")[0]} Restarting it${detail}.` });
    await this.close();
  }

  async close(): Promise<void> {
    const { engine } = this;
    this.engine = undefined;
    await engine?.close();
  }
}
