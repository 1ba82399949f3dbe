// One update of the weights that a learner trains.

import { sum } from "es-toolkit";
import type { Example } from "../core/learner.js";
import type { Schedule } from "../core/plan.js";
import { type Engine, NotFiniteError, type TrainingRow } from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import type { Job } from "../support/job.js";
import { rateShare } from "./schedule.js";

export type Applied = Record<"learningRate" | "gradNorm", number>;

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
export async function update(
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
