// The loop that both methods share: maximum likelihood on each row's target tokens.
import type { Engine, TrainingRow } from "../engines/contract.js";
import { fitInMemory } from "../engines/fit-memory.js";
import { GainchainError } from "../support/errors.js";
import { type Job, meter } from "../support/job.js";
import { sum } from "../support/lists.js";
import type { TokenRow } from "../tasks/rows.js";
import { batchesOf, rateShare, type Schedule } from "./schedule.js";

/** One line of steps.jsonl. */
export interface Step {
  step: number;
  /** Per target token. */
  loss: number;
  learningRate: number;
  gradNorm: number;
  tokens: number;
  seconds: number;
  /** Where there is more than one. */
  processes?: number;
}

export class NotFiniteError extends GainchainError {
  override name = "NotFiniteError";
}

export interface Lesson {
  /** Names the training in messages. */
  label: string;
  rows: TokenRow[];
  schedule: Schedule;
  seed: number;
}

/** Every target token of the batch weighs the same, so no way of splitting the batch can change its gradient. */
export function weighted(batch: TokenRow[]): TrainingRow[] {
  const weight = 1 / sum(batch.map((row) => row.tokens.length - row.firstTarget));
  return batch.map(({ tokens, firstTarget }) => {
    if (firstTarget === 1) return { tokens, nextTokenWeight: weight };
    const chosen = tokens.subarray(firstTarget);
    const positions = chosen.map((_, index) => firstTarget - 1 + index);
    const weights = new Float32Array(chosen.length).fill(weight);
    // Nothing is predicted from the last token, so it needn't be read.
    return { tokens: tokens.subarray(0, -1), targets: { positions, tokens: chosen, weights } };
  });
}

function notFinite(what: string, { label }: Lesson, step: number, rows: TokenRow[]): NotFiniteError {
  return new NotFiniteError(
    `${label}, step ${step}: the ${what} isn't finite on ${rows.map((row) => row.name).join(", ")}. ` +
      "The step was not applied or saved. Lower the learning rate or, with fast weights, set updateCap.",
  );
}

/** Takes the steps after the first `done`, yielding each once it is applied. */
export async function* train(engine: Engine, lesson: Lesson, done: number, job: Job): AsyncGenerator<Step> {
  const { schedule } = lesson;
  const batches = batchesOf(lesson.rows, schedule, lesson.seed);
  const tokensIn = (some: TokenRow[][]): number => sum(some.flat().map((row) => row.tokens.length));
  let seen = tokensIn(batches.slice(0, done));
  const report = meter(job, `Training ${lesson.label}`, "tokens", tokensIn(batches), seen);
  let detail = `step ${done}/${schedule.steps}`;

  for (const [index, batch] of batches.slice(done).entries()) {
    const step = done + index + 1;
    const startedAt = performance.now();
    const call = { signal: job.signal, onProgress: (tokens: number) => report(seen + tokens, detail) };
    const losses = await fitInMemory(engine, job, async () => {
      await engine.discardGradients();
      return engine.forwardBackward(weighted(batch), call);
    });
    const broken = batch.filter((_, row) => !Number.isFinite(losses[row]));
    if (broken.length > 0) throw notFinite("loss", lesson, step, broken);

    const share = rateShare(schedule, step);
    const { default: peak, ttt = peak } = schedule.rates;
    const gradNorm = await engine.optimStep({ ...schedule, rates: { default: peak * share, ttt: ttt * share } });
    if (!Number.isFinite(gradNorm)) throw notFinite("gradient", lesson, step, batch);

    const [loss, tokens] = [sum(losses), tokensIn([batch])];
    seen += tokens;
    detail = `step ${step}/${schedule.steps}, loss ${loss.toFixed(3)}`;
    report(seen, detail);
    const { processes } = engine.info;
    const time = { seconds: (performance.now() - startedAt) / 1000, ...(processes > 1 && { processes }) };
    yield { step, loss, learningRate: peak * share, gradNorm, tokens, ...time };
  }
}
