// Takes any method's steps. The method says what a step does, and this applies, counts and saves it.

import { join } from "node:path";
import { mean, sumBy } from "es-toolkit";
import type { Example, Learner, LearnerSnapshot, Step, UsedResult } from "../core/learner.js";
import { type Memory, tidied } from "../core/memory.js";
import { type Schedule, trainsWeights } from "../core/plan.js";
import { type Engine, type PhaseSetup, tokensRead } from "../engines/contract.js";
import type { Job } from "../support/job.js";
import { seedFrom } from "../support/random.js";
import type { Anchoring } from "./data/anchors.js";
import { penalty } from "./losses/kl.js";
import type { Method } from "./method.js";
import type { MethodSettings } from "./registry.js";
import { type StepResources, toolsFor } from "./step-tools.js";
import { type Applied, adamStep, update } from "./update.js";

export const TENSORS = "state.safetensors";

/** All that decides a learner's steps, besides their rows. */
export interface LearnerConfig {
  /** Names it in messages. */
  label: string;
  settings: MethodSettings;
  setup: PhaseSetup;
  schedule: Schedule;
  /** Tokens for its own part of the memory. */
  budget: number;
  anchoring: Anchoring | undefined;
  /** Other stored results that it rests on. */
  used?: UsedResult[];
}

/** A chain feeds it a period's batches, and a server feeds it feedback. Its engine must have begun the course's setup. */
export class SteppingLearner implements Pick<Learner, "snapshot" | "learn" | "save" | "restore"> {
  snapshot: LearnerSnapshot;

  constructor(
    protected readonly method: Method<MethodSettings>,
    protected readonly course: LearnerConfig,
    /** All that it has to learn from. */
    readonly examples: Example[],
    protected readonly surroundings: StepResources,
    memory: Memory,
    protected readonly job: Job,
  ) {
    this.snapshot = { steps: [], memory };
  }

  /** The tokens that a step will read. Only a method that just imitates its rows knows that beforehand. */
  tokensIn(batch: Example[]): number | undefined {
    if (this.method.needs !== "text" || this.method.writesItsRows?.(this.course.settings)) return undefined;
    return sumBy(batch, ({ rows }) => sumBy(rows, tokensRead));
  }

  async learn(batch: Example[], onProgress?: (tokens: number) => void): Promise<Step> {
    const { snapshot: before, method, examples, surroundings, job } = this;
    const { label, settings, budget, setup, schedule, anchoring } = this.course;
    const [step, { seed }, startedAt] = [before.steps.length + 1, setup, performance.now()];

    const { account, tools } = toolsFor(surroundings, before.memory, seedFrom(seed, "step", step), job);
    // Copies, since a step that is stopped half-way must leave the last complete one as it was.
    const { memory, scratch } = structuredClone({ memory: before.memory, scratch: before.scratch });
    const given = { settings, step, batch, examples, memory, scratch, budget, seed };
    const outcome = await method.step({ ...tools, ...given }, surroundings.folder);

    const { rows = [], lossOffset = 0, lossScale = 1, teacherReward, counts, done } = outcome;
    const held =
      anchoring && rows.length > 0
        ? await penalty(anchoring.anchors, anchoring.kl, { step, seed }, tools.engine)
        : undefined;
    const penalties = held?.rows ?? [];
    const apply = (engine: Engine): Promise<Applied> =>
      method.update?.(engine, settings, step, schedule) ?? adamStep(engine, step, schedule);
    const applied =
      rows.length > 0 && trainsWeights(setup)
        ? await update({ engine: surroundings.engine, label, job }, step, batch, { rows, penalties }, apply, onProgress)
        : undefined;

    const used = [...(anchoring?.used ?? []), ...(this.course.used ?? [])];
    const { processes } = surroundings.engine.info;
    const taken: Step = {
      step,
      loss: applied ? applied.loss * lossScale - lossOffset : null,
      learningRate: applied?.learningRate ?? null,
      gradNorm: applied?.gradNorm ?? null,
      ...(account.rewards.length > 0 && { reward: mean(account.rewards) }),
      ...(teacherReward !== undefined && { teacherReward }),
      ...(counts && { counts }),
      ...(held && { kl: held.kl }),
      ...(step === 1 && used.length > 0 && { used }),
      tokens: account.tokens + sumBy(penalties, tokensRead) + (this.tokensIn(batch) ?? sumBy(rows, tokensRead)),
      ...(account.endpointTokens > 0 && { endpointTokens: account.endpointTokens }),
      seconds: (performance.now() - startedAt) / 1000,
      ...(processes > 1 && { processes }),
    };
    const kept = {
      memory: tidied({ ...before.memory, ...outcome.memory }),
      scratch: outcome.scratch ?? before.scratch,
      done,
    };
    // Through JSON, so that the next step gets what it would get after a resume.
    this.snapshot = { ...JSON.parse(JSON.stringify(kept)), steps: [...before.steps, taken] };
    return taken;
  }

  async save(folder: string): Promise<void> {
    if (trainsWeights(this.course.setup)) await this.surroundings.engine.saveState(join(folder, TENSORS));
  }

  async restore(folder: string, snapshot: LearnerSnapshot): Promise<void> {
    if (trainsWeights(this.course.setup)) await this.surroundings.engine.loadState(join(folder, TENSORS));
    this.snapshot = snapshot;
  }
}
