// The server's one engine. Calls take turns on it, each with its learner's tensors in place, and it restarts if it dies.

import pLimit from "p-limit";
import { type Engine, EngineCrashError, type EngineInfo, type PhaseSetup, type Serving } from "../engines/contract.js";
import { GainchainError, StoppedError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import type { ServedFiles } from "./served-files.js";

export type ServingEngine = Engine & Required<Pick<Engine, "serving" | "checkSchema">>;

/** A learner's own tensors. */
export interface Slot {
  readonly name: string;
  /** The file that they were last saved in, if they have been trained. Throws if it has changed since. */
  saved(): Promise<string | undefined>;
}

export class Host {
  private engine?: ServingEngine | undefined;
  private readonly turns = pLimit(1);
  private readonly resident = new Set<string>();
  private current: string | null = null;
  private isClosed = false;

  constructor(
    private readonly open: () => Promise<Engine>,
    private readonly files: ServedFiles,
    /** What learners train, if they train any weights. */
    private readonly setup: PhaseSetup | undefined,
    private readonly job: Job,
  ) {}

  private async started(): Promise<ServingEngine> {
    if (this.isClosed) throw new StoppedError();
    if (this.engine) return this.engine;
    await this.files.check();
    const engine = await this.open();
    try {
      if (!engine.serving || !engine.checkSchema) throw new GainchainError("Only the torch engine can serve.");
      const { folder, base, changes, quantization } = this.files.checkpoint;
      await engine.load(folder, { ...this.job, base, changes, quantization });
      if (this.setup) await engine.beginPhase(this.setup);
      // Loading takes long enough for them to change meanwhile.
      await this.files.check();
    } catch (error) {
      await engine.close();
      throw error;
    }
    this.resident.clear();
    [this.engine, this.current] = [engine as ServingEngine, null];
    return this.engine;
  }

  private async place(slot: Slot | null, engine: Engine & { serving: Serving }): Promise<void> {
    const name = slot?.name ?? null;
    if (name !== this.current) await engine.serving.useSlot(name);
    this.current = name;
    if (!slot || this.resident.has(slot.name)) return;
    const file = await slot.saved();
    if (file) await engine.loadState(file);
    this.resident.add(slot.name);
  }

  /** Runs `work` in its turn. The slot null is the served state itself. */
  run<Result>(slot: Slot | null, work: (engine: ServingEngine) => Promise<Result>): Promise<Result> {
    return this.turns(() => this.runNow(slot, work));
  }

  /** The same for work that only tidies up, which mustn't bring back a slot that has been dropped since. */
  tidy(slot: Slot | null, work: (engine: ServingEngine) => Promise<void>, otherwise: () => void): Promise<void> {
    return this.turns(() =>
      this.engine && (!slot || this.resident.has(slot.name)) ? this.runNow(slot, work) : otherwise(),
    );
  }

  private async runNow<Result>(slot: Slot | null, work: (engine: ServingEngine) => Promise<Result>): Promise<Result> {
    try {
      const engine = await this.started();
      await this.place(slot, engine);
      return await work(engine);
    } catch (error) {
      if (error instanceof EngineCrashError && this.engine) {
        this.job.emit({ type: "warning", message: `${error.message.split("\n")[0]} Restarting it.` });
        await this.engine.close();
        this.engine = undefined;
      }
      throw error;
    }
  }

  /**
   * An engine for one piece of work of many calls, between which others take their turns. If the kernel is restarted
   * meanwhile, its next call fails, since what it had left there is gone.
   */
  async lend(slot: Slot | null): Promise<Engine> {
    const lent = await this.run(slot, async (engine) => engine);
    const inTurn = ([name, member]: [string, unknown]): [string, unknown] => {
      if (typeof member !== "function") return [name, member];
      const call = (...args: unknown[]) =>
        this.run(slot, async (engine) => {
          if (engine !== lent) throw new EngineCrashError("The kernel was restarted.");
          return member.apply(engine, args);
        });
      return [name, call];
    };
    return Object.fromEntries(Object.entries(lent).map(inTurn)) as unknown as Engine;
  }

  /** Frees a slot's memory. Its next use starts from what was saved. */
  drop({ name }: Slot): Promise<void> {
    return this.turns(async () => {
      if (!this.resident.delete(name) && this.current !== name) return;
      this.current = null;
      // A kernel that has died holds nothing, and the next call restarts it.
      await this.engine?.serving.dropSlot(name).catch(() => {});
    });
  }

  async start(): Promise<EngineInfo> {
    return this.run(null, async ({ info }) => info);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.engine?.close();
    await this.turns(() => this.engine?.close());
  }
}

/** Runs `work` again if the kernel died under it. */
export async function withRestarts<Result>(restarts: number, work: () => Promise<Result>): Promise<Result> {
  for (let left = restarts; ; left--) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof EngineCrashError) || left === 0) throw error;
    }
  }
}
