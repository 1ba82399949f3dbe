// Takes any method's steps. The method says what a step does, and this applies, counts and saves it.

import { join } from "node:path";
import { mean, sum, sumBy } from "es-toolkit";
import type { Example, Learner, LearnerSnapshot, Step, UsedResult } from "../core/learner.js";
import { tidied } from "../core/memory.js";
import { type Schedule, trainsWeights } from "../core/plan.js";
import type { LoadedModel } from "../core/session.js";
import { NotFiniteError, type PhaseSetup, type TrainingRow, tokensRead } from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import { seedFrom } from "../support/random.js";
import type { Anchoring } from "./data/anchors.js";
import { klPenalty } from "./losses/kl.js";
import type { Method } from "./method.js";
import type { MethodSettings } from "./registry.js";
import { type Applied, adamStep } from "./schedule.js";
import { type StepResources, toolsFor } from "./step-tools.js";

export const TENSORS = "state.safetensors";

/** All that decides a learner's steps, besides their rows. */
export interface LearnerConfig {
  /** Names it in messages. */
  label: string;
  settings: MethodSettings;
  setup: PhaseSetup;
  schedule: Schedule;
  /** Tokens for the method's part of the memory. */
  budget: number;
  anchoring: Anchoring | undefined;
  /** Other stored results that it rests on. */
  used?: UsedResult[];
}

/** All that a learner is assembled from. */
export interface LearnerSpec extends StepResources {
  method: Method<MethodSettings>;
  config: LearnerConfig;
  /** All that there is to learn from. */
  examples: Example[];
  snapshot: LearnerSnapshot;
}

/** The learner of both a chain, which feeds it a period's batches, and a server, which feeds it feedback. */
export class SteppingLearner implements Pick<Learner, "snapshot" | "learn" | "save" | "restore"> {
  snapshot: LearnerSnapshot;
  readonly examples: Example[];

  constructor(protected readonly spec: LearnerSpec) {
    this.snapshot = spec.snapshot;
    this.examples = spec.method.arrange?.(spec.examples, spec.config.settings) ?? spec.examples;
  }

  /** Holds the weights, as they change. */
  get loaded(): LoadedModel {
    return this.spec.loaded;
  }

  /** The tokens that a step will read. Only a method that just imitates its rows knows that beforehand. */
  tokensIn(batch: Example[]): number | undefined {
    const { method, config } = this.spec;
    if (method.needs !== "text" || method.writesItsRows?.(config.settings)) return undefined;
    return sumBy(batch, ({ rows }) => sumBy(rows, tokensRead));
  }

  /** One optimiser step on `rows`, which were made from `batch`, and on `penalties`, whose loss isn't reported. */
  private async update(
    step: number,
    batch: Example[],
    { rows, penalties }: Record<"rows" | "penalties", TrainingRow[]>,
    onProgress?: (tokens: number) => void,
  ): Promise<Applied & { losses: number[] }> {
    const { method, job } = this.spec;
    const { engine } = this.loaded;
    const { label, settings, schedule } = this.spec.config;
    const notFinite = (what: string, examples: Example[]): NotFiniteError =>
      new NotFiniteError(
        `${label}, step ${step}: the ${what} isn't finite on ${examples.map(({ id }) => id).join(", ")}. ` +
          "The step was not applied or saved. Lower the learning rate or, with fast weights, set updateCap.",
      );
    const losses = await withOomRetry(engine, job, async () => {
      await engine.discardGradients();
      return engine.forwardBackward([...rows, ...penalties], { signal: job.signal, onProgress });
    });
    const broken = batch.filter((_, row) => rows.length !== batch.length || !Number.isFinite(losses[row]));
    if (!losses.every(Number.isFinite)) throw notFinite("loss", broken.length > 0 ? broken : batch);

    const applied = await (method.update?.(engine, settings, step, schedule) ?? adamStep(engine, step, schedule));
    if (!Number.isFinite(applied.gradNorm)) throw notFinite("gradient", batch);
    return { losses: [...losses.subarray(0, rows.length)], ...applied };
  }

  async learn(batch: Example[], onProgress?: (tokens: number) => void): Promise<Step> {
    const { snapshot: before, examples } = this;
    const { method, loaded } = this.spec;
    const { settings, budget, setup, anchoring } = this.spec.config;
    const { seed } = setup;
    const step = before.steps.length + 1;
    const startedAt = performance.now();

    const { usage, tools } = toolsFor(this.spec, settings, before.memory, seedFrom(seed, "step", step));
    // Copies, since a step that is stopped half-way must leave the last complete one as it was.
    const { memory, scratch } = structuredClone({ memory: before.memory, scratch: before.scratch });
    const context = { ...tools, settings, step, batch, examples, memory, scratch, budget, seed };
    const outcome = await method.step(context, loaded.folder);

    const { rows = [], lossOffset = 0, lossScale = 1, penaltyScale, teacherReward, counts, done } = outcome;
    const penalty =
      anchoring && rows.length > 0 ? await klPenalty(anchoring, { step, seed, penaltyScale }, tools.engine) : undefined;
    const penalties = penalty?.rows ?? [];
    const applied =
      rows.length > 0 && trainsWeights(setup)
        ? await this.update(step, batch, { rows, penalties }, onProgress)
        : undefined;

    const used = [...(anchoring?.used ?? []), ...(this.spec.config.used ?? [])];
    const { processes } = loaded.engine.info;
    const taken: Step = {
      step,
      loss: applied ? sum(applied.losses) * lossScale - lossOffset : null,
      learningRate: applied?.learningRate ?? null,
      gradNorm: applied?.gradNorm ?? null,
      ...(usage.rewards.length > 0 && { reward: mean(usage.rewards) }),
      ...(teacherReward !== undefined && { teacherReward }),
      ...(counts && { counts }),
      ...(penalty?.kl !== undefined && { kl: penalty.kl }),
      ...(step === 1 && used.length > 0 && { used }),
      tokens: usage.tokens + sumBy(penalties, tokensRead) + (this.tokensIn(batch) ?? sumBy(rows, tokensRead)),
      ...(usage.endpointTokens > 0 && { endpointTokens: usage.endpointTokens }),
      seconds: (performance.now() - startedAt) / 1000,
      ...(processes > 1 && { processes }),
    };
    const kept = {
      memory: tidied({ ...before.memory, ...outcome.memory }),
      scratch: (applied && outcome.scratchAfter?.(applied.losses)) ?? outcome.scratch ?? before.scratch,
      done,
    };
    // Through JSON, so that the next step gets what it would get after a resume.
    this.snapshot = { ...JSON.parse(JSON.stringify(kept)), steps: [...before.steps, taken] };
    return taken;
  }

  async save(folder: string): Promise<void> {
    if (trainsWeights(this.spec.config.setup)) await this.loaded.engine.saveState(join(folder, TENSORS));
  }

  async restore(folder: string, snapshot: LearnerSnapshot): Promise<void> {
    if (trainsWeights(this.spec.config.setup)) await this.loaded.engine.loadState(join(folder, TENSORS));
    this.snapshot = snapshot;
  }
}
