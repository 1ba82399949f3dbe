// The one engine of a run, which loads a state only when it holds another.

import { readModelConfig } from "../engines/checkpoint/model-config.js";
import { type Engine, EngineCrashError, OutOfMemoryError } from "../engines/contract.js";
import { Supervisor } from "../engines/supervisor.js";
import { loadingOf } from "../hub/bases.js";
import { GainchainError } from "../support/errors.js";
import { type Job, throwIfStopped } from "../support/job.js";
import { counted } from "../support/words.js";
import { ChatTokenizer } from "./chat/tokenizer.js";
import type { State } from "./state.js";

export interface LoadedModel {
  engine: Engine;
  tokenizer: ChatTokenizer;
  /** The tokens that a row may have, behind any cartridge. */
  context: number;
  folder: string;
}

export class Session extends Supervisor {
  private hadGpu = false;
  private loaded?: (LoadedModel & { digest: string; path: string }) | undefined;

  constructor(
    open: () => Promise<Engine>,
    restarts: number,
    private readonly logFile: string,
    job: Job,
  ) {
    super(open, job, restarts);
  }

  protected override async prepare({ info }: Engine): Promise<void> {
    if (this.hadGpu && info.device !== "cuda") {
      throw new GainchainError(
        `The GPU that this run was using can no longer be used. Resume once it can, or on another. See ${this.logFile}.`,
      );
    }
    this.hadGpu = info.device === "cuda";
  }

  async load({ label, checkpoint }: Pick<State, "label" | "checkpoint">, job = this.job): Promise<LoadedModel> {
    const { digest, locate, template, origin, whole } = checkpoint;
    if (!locate) throw new Error(`The checkpoint of ${label} has been pruned.`);
    const path = await locate();
    if (this.loaded?.digest === digest && this.loaded.path === path) return this.loaded;
    this.loaded = undefined;
    const loading = await loadingOf(path, job, origin);
    const engine = await this.started();
    const folder = whole && !engine.writeWhole ? whole : path;
    if (folder !== path)
      job.emit({
        type: "warning",
        message: `Only the torch engine reads the exact state of ${label}, so ${folder} stands for it.`,
      });
    await engine.load(folder, { ...job, ...(folder === path && loading) });
    const config = await readModelConfig(folder);
    const context = config.context - config.prefix;
    const tokenizer = await ChatTokenizer.open(folder, folder, template);
    this.loaded = { engine, tokenizer, context, digest, folder, path };
    return this.loaded;
  }

  /** Call before the engine's weights stop being those that were loaded. */
  forgetLoaded(): void {
    this.loaded = undefined;
  }

  /** Runs `work` again with a new engine if the engine dies or hangs, so `work` must pick up from what is on disk. */
  async supervise<Result>(task: string, work: () => Promise<Result>): Promise<Result> {
    const attempt = (): Promise<Result> =>
      work().catch((error) => {
        throwIfStopped(this.job);
        throw error;
      });
    try {
      return await this.withRestarts(attempt, (crash, restart) =>
        this.restart(crash, ` (${restart} of ${this.restarts})`),
      );
    } catch (error) {
      if (error instanceof OutOfMemoryError) {
        throw new OutOfMemoryError(
          `Out of memory while ${task}, and neither smaller micro-batches nor recomputation can help. ` +
            "Lower data.maxTokens or engine.gpuMemory, train fewer layers, or use more or larger devices. " +
            `"gainchain plan" estimates what a recipe needs.\n${error.message}`,
        );
      }
      if (!(error instanceof EngineCrashError)) throw error;
      await this.close();
      const tries = `after ${counted(this.restarts, "restart")} (engine.restarts)`;
      throw new GainchainError(`Gave up ${task} ${tries}. ${error.message}\nIts output is in ${this.logFile}.`);
    }
  }

  override close(): Promise<void> {
    this.forgetLoaded();
    return super.close();
  }
}
