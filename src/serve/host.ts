// One state's engine. Calls take turns on it, each with its learner's tensors in place, and it restarts if it dies.

import { stat } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import { checkpointFiles } from "../engines/checkpoint/files.js";
import {
  type Engine,
  EngineCrashError,
  type EngineInfo,
  type OpenedCheckpoint,
  type PhaseSetup,
} from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import { Supervisor } from "../engines/supervisor.js";
import { foldersOf } from "../store/ownership/kept-models.js";
import { GainchainError, StoppedError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { RequestError } from "./errors.js";

/** A restarted kernel reads the served state's files again, so they must be those that the server began with. */
export interface ServedFiles {
  checkpoint: OpenedCheckpoint;
  /** Throws if any has been changed or removed. */
  check(): Promise<void>;
}

/** Inodes, sizes and times, and not hashes, which would read all the weights twice more for each start. */
async function stampsOf(checkpoint: OpenedCheckpoint): Promise<string> {
  const stamps: unknown[] = [];
  for (const folder of foldersOf(checkpoint)) {
    for (const file of await checkpointFiles(folder)) {
      const { ino, size, mtimeNs } = await stat(join(folder, file), { bigint: true });
      stamps.push(file, ino, size, mtimeNs);
    }
  }
  return stamps.join();
}

/** `name` is the source as the user wrote it. */
export async function servedFiles(checkpoint: OpenedCheckpoint, name: string): Promise<ServedFiles> {
  const atStart = await stampsOf(checkpoint);
  async function check(): Promise<void> {
    if ((await stampsOf(checkpoint).catch(() => undefined)) === atStart) return;
    const message = `The served state is gone: the files of ${name} or its base were changed or removed since this server started. Start it again.`;
    throw new RequestError(410, "served_state_gone", message);
  }
  return { checkpoint, check };
}

type ServingEngine = Engine & Required<Pick<Engine, "serving" | "checkSchema">>;

/** A learner's trained tensors. */
export interface Slot {
  readonly name: string;
  /** The file that they were last saved in, if they have been trained. Throws if it has changed since. */
  saved(): Promise<string | undefined>;
}

export class Host extends Supervisor {
  private readonly exclusive = pLimit(1);
  private readonly resident = new Set<string>();
  private current: string | null = null;
  private isShutDown = false;
  /** Whether the latest try to start its kernel failed. */
  failsToStart = false;

  constructor(
    open: () => Promise<Engine>,
    private readonly files: ServedFiles,
    /** What learners train, if they train any weights. */
    private readonly setup: PhaseSetup | undefined,
    restarts: number,
    job: Job,
  ) {
    super(() => files.check().then(open), job, restarts, files.checkpoint);
  }

  get isLoaded(): boolean {
    return this.engine !== undefined;
  }

  override async started(): Promise<Engine> {
    const engine = await super.started().catch((error) => {
      this.failsToStart = true;
      throw error;
    });
    this.failsToStart = false;
    return engine;
  }

  protected override async prepare(engine: Engine): Promise<void> {
    if (!engine.serving || !engine.checkSchema) throw new GainchainError("Only the torch engine can serve.");
    await super.prepare(engine);
    if (this.setup) await engine.beginPhase(this.setup);
    // Loading takes long enough for the files to change meanwhile.
    await this.files.check();
    this.resident.clear();
    this.current = null;
  }

  private async activate(slot: Slot | null, engine: ServingEngine): Promise<void> {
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
    return this.exclusive(() => this.runNow(slot, work));
  }

  /** The same for work that can be repeated, as it is after a crash or when memory runs out. */
  runWithRetries<Result>(slot: Slot | null, work: (engine: ServingEngine) => Promise<Result>): Promise<Result> {
    return this.withRestarts(() => this.run(slot, (engine) => withOomRetry(engine, this.job, () => work(engine))));
  }

  /** The same for clean-up, which mustn't bring back a slot that has been dropped since. Says whether it ran. */
  runIfResident(slot: Slot | null, work: (engine: ServingEngine) => Promise<void>): Promise<boolean> {
    return this.exclusive(async () => {
      if (!this.engine || (slot && !this.resident.has(slot.name))) return false;
      await this.runNow(slot, work);
      return true;
    });
  }

  private async runNow<Result>(slot: Slot | null, work: (engine: ServingEngine) => Promise<Result>): Promise<Result> {
    if (this.isShutDown) throw new StoppedError();
    try {
      const engine = (await this.started()) as ServingEngine;
      await this.activate(slot, engine);
      return await work(engine);
    } catch (error) {
      if (error instanceof EngineCrashError && this.engine) await this.restart(error);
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
    return this.exclusive(async () => {
      if (!this.resident.delete(name) && this.current !== name) return;
      this.current = null;
      // A kernel that has died holds nothing, and the next call restarts it.
      await this.engine?.serving?.dropSlot(name).catch(() => {});
    });
  }

  async start(): Promise<EngineInfo> {
    return this.run(null, async ({ info }) => info);
  }

  /** Frees the device. The next call loads the state again. */
  unload(): Promise<void> {
    return this.exclusive(() => this.close());
  }

  /** Closes the engine for good: first the one at work, then any that a call in its turn was starting. */
  async shutDown(): Promise<void> {
    this.isShutDown = true;
    await this.close();
    await this.unload();
  }
}
