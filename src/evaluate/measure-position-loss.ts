import { join } from "node:path";
import { sum } from "es-toolkit";
import type { Checkpoint, Context } from "../chain/context.js";
import { fileName } from "../core/manifest.js";
import type { PlannedPhase } from "../core/plan.js";
import { type CorpusLine, documentRows } from "../core/rows.js";
import { withStepDown } from "../engines/step-down.js";
import { stopwatch } from "../engines/stopwatch.js";
import type { EvaluationCost, Spent } from "../store/costs.js";
import { writeIfChanged } from "../support/durable.js";
import { meter } from "../support/job.js";
import { jsonText } from "../support/json.js";
import { at } from "../support/lists.js";
import { jsonLines } from "../support/text-files.js";
import { type LossByPosition, lossByPosition, type PositionLoss } from "./position-loss.js";
import { storedResult } from "./stored-answers.js";

const MOST_STRETCHES = 16;

interface Measured extends Spent {
  positions: PositionLoss[];
}

/** Loss along the first row of held-out filings, fast weights on and off. */
export async function measureLossByPosition(
  phase: PlannedPhase,
  checkpoint: Checkpoint,
  context: Context,
): Promise<EvaluationCost[]> {
  const { folder, plan, session, job } = context;
  const file = fileName(phase.period, "eval-corpus");
  const [summary, { maxTokens }, { ttt }] = [plan.data.files[file], plan.data, checkpoint];
  if (phase.method !== "ttt" || !ttt || !summary) return [];
  const decidedBy = { checkpoint: checkpoint.digest, documents: summary.content, maxTokens };
  const { key, stored, store } = await storedResult<Measured>(decidedBy, context);
  if (!stored && !checkpoint.locate) return [];

  async function measure(chunk: number): Promise<Measured> {
    const { engine, tokenizer } = await session.load(checkpoint);
    const rows: { tokens: Int32Array }[] = [];
    for await (const { value } of jsonLines<CorpusLine>(join(folder.jsonl, file))) {
      rows.push({ tokens: at(await documentRows(value.content_split, maxTokens, tokenizer), 0) });
    }
    const lengths = rows.map(({ tokens }) => tokens.length);
    const report = meter(job, `Measuring held-out loss of ${phase.name}`, "tokens", 2 * sum(lengths));
    const score = (fastWeights: boolean, start: number): Promise<Float32Array[]> =>
      withStepDown(engine, job, () =>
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
  await writeIfChanged(folder.results(phase.name).lossByPosition, jsonText(written));
  return [{ key, purpose: "loss-by-position", ...spent }];
}
