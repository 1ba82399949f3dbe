import { sum } from "es-toolkit";
import { isTrained, type PlannedPhase, trainsFastWeights } from "../core/plan.js";
import type { State } from "../core/state.js";
import type { CaseSet } from "../core/task.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import { stopwatch } from "../engines/stopwatch.js";
import type { EvaluationCost, Spent } from "../store/run/results.js";
import { storedResult, writeLossByPosition } from "../store/run/results.js";
import { meter } from "../support/job.js";
import { at } from "../support/lists.js";
import type { EvaluationContext } from "./context.js";
import { type LossByPosition, lossByPosition, type PositionLoss } from "./position-loss.js";

const MOST_STRETCHES = 16;

interface Measured extends Spent {
  positions: PositionLoss[];
}

/** Loss along the first row of held-out texts, fast weights on and off. */
export async function measureLossByPosition(
  phase: PlannedPhase,
  state: State,
  context: EvaluationContext,
): Promise<EvaluationCost[]> {
  const { folder, plan, task, session, job } = context;
  const { checkpoint } = state;
  const set: CaseSet = { period: phase.period, kind: "eval-corpus" };
  const [summary, { maxTokens }, { ttt }] = [task.summary(set), plan.data, checkpoint];
  if (!isTrained(phase) || !trainsFastWeights(phase.training.identity.setup) || !ttt || !summary) return [];
  const decidedBy = { checkpoint: checkpoint.digest, documents: summary.content, maxTokens };
  const { key, stored, store } = await storedResult<Measured>(decidedBy, context);
  if (!stored && !checkpoint.locate) return [];

  async function measure(chunk: number): Promise<Measured> {
    const { engine, tokenizer } = await session.load(state);
    const rows: { tokens: Int32Array }[] = [];
    for await (const own of task.cases(set)) {
      rows.push({ tokens: at(await task.rows(own, { tokenizer, memory: {} }), 0).tokens });
    }
    const lengths = rows.map(({ tokens }) => tokens.length);
    const report = meter(job, `Measuring held-out loss of ${phase.name}`, "tokens", 2 * sum(lengths));
    const score = (fastWeights: boolean, start: number): Promise<Float32Array[]> =>
      withOomRetry(engine, job, () =>
        engine.score(rows, { signal: job.signal, fastWeights, onProgress: (tokens) => report(start + tokens) }),
      );
    const width = chunk * Math.ceil(Math.max(...lengths) / chunk / MOST_STRETCHES);
    const spent = stopwatch(engine);
    const positions = lossByPosition(await score(true, 0), await score(false, sum(lengths)), width);
    const result = { positions, tokens: 2 * sum(lengths), deviceSeconds: spent() };
    report(result.tokens);
    await store(result);
    return result;
  }

  const { positions, ...spent } =
    stored ?? (await session.supervise(`measuring ${phase.name}`, () => measure(ttt.chunk)));
  const written: LossByPosition = { period: phase.period, chunk: ttt.chunk, positions };
  await writeLossByPosition(folder, phase.name, written);
  return [{ key, purpose: "loss-by-position", ...spent }];
}
