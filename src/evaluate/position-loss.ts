// Loss along held-out texts, with fast weights on and off.

import { variance } from "d3-array";
import { mean, range, sum } from "es-toolkit";
import type { State } from "../core/state.js";
import type { CaseSet } from "../core/task.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import { stopwatch } from "../engines/stopwatch.js";
import { type EvaluationCost, type Spent, storedResult, writeLossByPosition } from "../store/run/results.js";
import { meter } from "../support/job.js";
import { at } from "../support/lists.js";
import type { EvaluationContext } from "./context.js";
import { evaluatingJob } from "./stored-answers.js";

const MAX_RANGES = 16;

interface PositionLoss {
  /** Positions from `start` up to but not including `end`. */
  start: number;
  end: number;
  /** How many documents reach this far, and their tokens here. */
  documents: number;
  tokens: number;
  loss: number;
  lossFastWeightsOff: number;
  /** Of the difference between the two, across documents; null with one document. */
  standardError: number | null;
}

/** loss-by-position.json */
export interface LossByPosition {
  period: string;
  chunk: number;
  positions: PositionLoss[];
}

/** Mean loss in consecutive ranges of `width` tokens, each document counting equally. */
export function lossByPosition(on: Float32Array[], off: Float32Array[], width: number): PositionLoss[] {
  const longest = Math.max(0, ...on.map((scores) => scores.length));
  return range(Math.ceil(longest / width)).map((index) => {
    const start = index * width;
    const end = Math.min(longest, start + width);
    const slices = (side: Float32Array[]): number[][] =>
      side.filter((scores) => scores.length > start).map((scores) => [...scores.subarray(start, end)]);
    const losses = (side: Float32Array[]): number[] => slices(side).map((scores) => -mean(scores));
    const lossesOn = losses(on);
    const lossesOff = losses(off);
    const differences = lossesOn.map((loss, document) => loss - (lossesOff[document] ?? 0));
    return {
      start,
      end,
      documents: lossesOn.length,
      tokens: slices(on).flat().length,
      loss: mean(lossesOn),
      lossFastWeightsOff: mean(lossesOff),
      standardError: differences.length > 1 ? Math.sqrt(Number(variance(differences)) / differences.length) : null,
    };
  });
}

/** Scores the first row of each text in `set`, writes the phase's loss-by-position.json, and returns the cost. */
export async function measureLossByPosition(
  phase: string,
  state: State,
  set: CaseSet,
  context: EvaluationContext,
): Promise<EvaluationCost[]> {
  const { folder, plan, task, session, job } = context;
  const { digest, ttt, locate } = state.checkpoint;
  if (!ttt) return [];
  const decidedBy = { checkpoint: digest, documents: task.summary(set)?.content, maxTokens: plan.data.maxTokens };
  const { key, stored, store } = await storedResult<Spent & { positions: PositionLoss[] }>(decidedBy, context);
  if (!stored && !locate) return [];

  async function measure(chunk: number) {
    const { engine, tokenizer } = await session.load(state);
    const rows: { tokens: Int32Array }[] = [];
    for await (const text of task.cases(set)) {
      rows.push({ tokens: at(await task.rows(text, { tokenizer, memory: {} }), 0).tokens });
    }
    const lengths = rows.map(({ tokens }) => tokens.length);
    const onePass = sum(lengths);
    const report = meter(evaluatingJob(job, state, set), `Measuring held-out loss of ${phase}`, "tokens", 2 * onePass);
    const score = (fastWeights: boolean, start: number): Promise<Float32Array[]> =>
      withOomRetry(engine, job, () =>
        engine.score(rows, { signal: job.signal, fastWeights, onProgress: (tokens) => report(start + tokens) }),
      );
    const width = chunk * Math.ceil(Math.max(...lengths) / chunk / MAX_RANGES);
    const elapsed = stopwatch(engine);
    const positions = lossByPosition(await score(true, 0), await score(false, onePass), width);
    const result = { positions, tokens: 2 * onePass, deviceSeconds: elapsed() };
    report(result.tokens);
    await store(result);
    return result;
  }

  const { positions, ...spent } = stored ?? (await session.supervise(`measuring ${phase}`, () => measure(ttt.chunk)));
  await writeLossByPosition(folder, phase, {
    period: set.period,
    chunk: ttt.chunk,
    positions,
  } satisfies LossByPosition);
  return [{ key, purpose: "loss-by-position", ...spent }];
}
