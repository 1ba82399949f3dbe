// The loop that every method runs in.

import { mean, sum, uniq } from "es-toolkit";
import { type Memory, tidied } from "../core/memory.js";
import type { Engine, TrainingRow } from "../engines/contract.js";
import { withStepDown } from "../engines/step-down.js";
import { GainchainError } from "../support/errors.js";
import { type Job, meter, throwIfStopped } from "../support/job.js";
import { seedFrom } from "../support/random.js";
import type { Example, Method, Step } from "./method.js";
import { rateShare, type Schedule } from "./schedule.js";
import { type Surroundings, toolsFor } from "./step-tools.js";

export class NotFiniteError extends GainchainError {
  override name = "NotFiniteError";
}

export interface Lesson extends Surroundings {
  /** Names the training in messages. */
  label: string;
  method: Method<unknown>;
  settings: unknown;
  examples: Example[];
  /** For each step. */
  batches: Example[][];
  schedule: Schedule;
  seed: number;
  budget: number;
}

/** All of a training's state that isn't in the engine. */
export interface Progress {
  steps: Step[];
  memory: Memory;
  scratch?: unknown;
  /** Whether the method ended before its schedule did. */
  done?: boolean | undefined;
}

/** The sums of the steps' counts. */
export function countsOf(steps: Step[]): Record<string, number> {
  const names = uniq(steps.flatMap(({ counts = {} }) => Object.keys(counts)));
  return Object.fromEntries(names.map((name) => [name, sum(steps.map(({ counts }) => counts?.[name] ?? 0))]));
}

async function update(
  engine: Engine,
  { label, schedule }: Lesson,
  { step, batch, rows }: { step: number; batch: Example[]; rows: TrainingRow[] },
  onProgress: (tokens: number) => void,
  job: Job,
): Promise<Record<"loss" | "learningRate" | "gradNorm", number>> {
  const notFinite = (what: string, names: string[]): NotFiniteError =>
    new NotFiniteError(
      `${label}, step ${step}: the ${what} isn't finite on ${names.join(", ")}. ` +
        "The step was not applied or saved. Lower the learning rate or, with fast weights, set updateCap.",
    );
  const losses = await withStepDown(engine, job, async () => {
    await engine.discardGradients();
    return engine.forwardBackward(rows, { signal: job.signal, onProgress });
  });
  const names = batch.map(({ id }) => id);
  const isBroken = (row: number): boolean => rows.length !== batch.length || !Number.isFinite(losses[row]);
  if (!losses.every(Number.isFinite))
    throw notFinite(
      "loss",
      names.filter((_, row) => isBroken(row)),
    );

  const share = rateShare(schedule, step);
  const { default: peak, ttt = peak } = schedule.rates;
  const gradNorm = await engine.optimStep({ ...schedule, rates: { default: peak * share, ttt: ttt * share } });
  if (!Number.isFinite(gradNorm)) throw notFinite("gradient", names);
  return { loss: sum([...losses]), learningRate: peak * share, gradNorm };
}

function detailOf({ step, loss, reward }: Partial<Step>, steps: number): string {
  const values = [loss != null && `loss ${loss.toFixed(3)}`, reward !== undefined && `reward ${reward.toFixed(2)}`];
  return [`step ${step}/${steps}`, ...values.filter(Boolean)].join(", ");
}

/** Takes the steps that follow `from`, yielding where it stands once each is applied. */
export async function* train(lesson: Lesson, from: Progress, job: Job): AsyncGenerator<Progress> {
  const { engine, method, settings, examples, batches, budget, seed } = lesson;
  // Only a method that just imitates its rows knows beforehand how many tokens it will read.
  const inTokens = method.needs === "text";
  const sizeOf = (batch: Example[]): number =>
    inTokens ? sum(batch.flatMap(({ rows }) => rows.map(({ tokens }) => tokens.length))) : 1;
  let progress = from;
  let seen = sum(batches.slice(0, from.steps.length).map(sizeOf));
  const report = meter(job, `Training ${lesson.label}`, inTokens ? "tokens" : "steps", sum(batches.map(sizeOf)), seen);
  let detail = detailOf({ step: from.steps.length }, batches.length);

  for (const batch of batches.slice(from.steps.length)) {
    if (progress.done) return;
    throwIfStopped(job);
    const [step, startedAt] = [progress.steps.length + 1, performance.now()];
    const { account, tools } = toolsFor(lesson, progress.memory, seedFrom(seed, "step", step), job);
    // Copies, since a step that is stopped half-way must leave the last complete one as it was.
    const { memory, scratch } = structuredClone({ memory: progress.memory, scratch: progress.scratch });
    const outcome = await method.step({ ...tools, settings, step, batch, examples, memory, scratch, budget, seed });
    const { rows = [], lossOffset = 0, counts, done } = outcome;
    const onProgress = (tokens: number): void => report(seen + (inTokens ? tokens : 0), detail);
    const applied = rows.length > 0 ? await update(engine, lesson, { step, batch, rows }, onProgress, job) : undefined;

    const { processes } = engine.info;
    const taken: Step = {
      step,
      loss: applied ? applied.loss - lossOffset : null,
      learningRate: applied?.learningRate ?? null,
      gradNorm: applied?.gradNorm ?? null,
      ...(account.rewards.length > 0 && { reward: mean(account.rewards) }),
      ...(counts && { counts }),
      tokens: inTokens ? sizeOf(batch) : account.tokens + sum(rows.map(({ tokens }) => tokens.length)),
      ...(account.endpointTokens > 0 && { endpointTokens: account.endpointTokens }),
      seconds: (performance.now() - startedAt) / 1000,
      ...(processes > 1 && { processes }),
    };
    // Through JSON, so that the next step gets what it would get after a resume.
    const kept = JSON.parse(
      JSON.stringify({
        memory: tidied({ ...progress.memory, ...outcome.memory }),
        scratch: outcome.scratch ?? progress.scratch,
        done,
      }),
    );
    progress = { ...kept, steps: [...progress.steps, taken] };
    [seen, detail] = [seen + sizeOf(batch), detailOf(taken, batches.length)];
    report(seen, detail);
    yield progress;
  }
}
