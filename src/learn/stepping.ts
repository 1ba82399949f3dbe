// Takes any method's steps. The method says what a step does, and this applies, counts and saves it.

import { join } from "node:path";
import { mean, sum, sumBy } from "es-toolkit";
import type { Example, Learner, LearnerSnapshot, Step, UsedResult } from "../core/learner.js";
import { type Memory, tidied } from "../core/memory.js";
import { type Schedule, trainsWeights } from "../core/plan.js";
import { type Engine, NotFiniteError, type PhaseSetup, type TrainingRow, tokensRead } from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import type { Job } from "../support/job.js";
import { seedFrom } from "../support/random.js";
import type { Anchoring } from "./data/anchors.js";
import { penalty } from "./losses/kl.js";
import type { Method } from "./method.js";
import type { MethodSettings } from "./registry.js";
import { rateShare } from "./schedule.js";
import { type StepResources, toolsFor } from "./step-tools.js";

export const TENSORS = "state.safetensors";

type Applied = Record<"learningRate" | "gradNorm", number>;

export async function adamStep(engine: Engine, step: number, schedule: Schedule): Promise<Applied> {
  const share = rateShare(schedule, step);
  const { default: peak, ttt = peak } = schedule.rates;
  const gradNorm = await engine.optimStep({
    ...schedule,
    rates: { default: peak * share, ttt: ttt * share },
    tttStepLimit: schedule.tttStepLimit && schedule.tttStepLimit * share,
  });
  return { learningRate: peak * share, gradNorm };
}

/** One step on `rows`, which were made from `batch`, and on `penalties`, whose loss isn't reported. */
async function update(
  { engine, label, job }: { engine: Engine; label: string; job: Job },
  step: number,
  batch: Example[],
  { rows, penalties }: Record<"rows" | "penalties", TrainingRow[]>,
  apply: (engine: Engine) => Promise<Applied>,
  onProgress?: (tokens: number) => void,
): Promise<Record<"loss" | "learningRate" | "gradNorm", number>> {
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

  const applied = await apply(engine);
  if (!Number.isFinite(applied.gradNorm)) throw notFinite("gradient", batch);
  return { loss: sum([...losses.subarray(0, rows.length)]), ...applied };
}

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
