import { join } from "node:path";
import { fitInMemory } from "../engines/fit-memory.js";
import { predictionOf, type Truth } from "../evaluate/answer.js";
import { lossByPosition, type PositionLoss } from "../evaluate/position-loss.js";
import type { Arm, Prediction } from "../gain/prediction.js";
import type { PlannedPhase } from "../recipe/plan.js";
import { jsonLinesText, jsonText, writeIfChanged } from "../support/durable.js";
import { meter } from "../support/job.js";
import { at, sum } from "../support/lists.js";
import { jsonLines } from "../support/text-files.js";
import { fileName } from "../tasks/manifest.js";
import { type ChatLine, type CorpusLine, documentRows } from "../tasks/rows.js";
import type { Checkpoint, Context } from "./context.js";
import { answersOf, storedResult } from "./stored-answers.js";

const MOST_STRETCHES = 16;

export async function readTruths({ folder, plan }: Context): Promise<Map<string, Truth[]>> {
  const truths = new Map<string, Truth[]>();
  for (const period of plan.evalSets) {
    const rows: Truth[] = [];
    for await (const { value } of jsonLines<ChatLine>(join(folder.jsonl, fileName(period, "eval")))) {
      const { messages: _, ...truth } = value;
      rows.push(truth);
    }
    truths.set(period, rows);
  }
  return truths;
}

/** One arm's predictions on every evaluated period where they can be had. */
export async function predict(
  arm: Arm,
  checkpoint: Checkpoint,
  truths: Map<string, Truth[]>,
  context: Context,
): Promise<Prediction[]> {
  const fastWeights = context.recipe.evaluate.fastWeights && arm !== "fast-weights-off";
  const predictions: Prediction[][] = [];
  for (const [period, rows] of truths) {
    const answers = (await answersOf(checkpoint, fastWeights, period, context)) ?? [];
    predictions.push(answers.map((answer, row) => predictionOf(at(rows, row), answer, period, arm)));
  }
  return predictions.flat();
}

export function writePredictions(phase: PlannedPhase, predictions: Prediction[], { folder }: Context): Promise<void> {
  return writeIfChanged(folder.predictions(phase.name), jsonLinesText(predictions));
}

/** Loss along the first row of held-out filings, fast weights on and off. */
export async function measureLossByPosition(
  phase: PlannedPhase,
  checkpoint: Checkpoint,
  context: Context,
): Promise<void> {
  const { folder, plan, session, job } = context;
  const file = fileName(phase.period, "eval-corpus");
  const [summary, { maxTokens }, { ttt }] = [plan.data.files[file], plan.data, checkpoint];
  if (phase.method !== "ttt" || !ttt || !summary) return;
  const key = { checkpoint: checkpoint.digest, documents: summary.content, maxTokens };
  const { stored, store } = await storedResult<{ positions: PositionLoss[] }>(key, context);
  if (!stored && !checkpoint.locate) return;

  async function measure(chunk: number): Promise<{ positions: PositionLoss[] }> {
    const { engine, tokenizer } = await session.load(checkpoint);
    const rows: { tokens: Int32Array }[] = [];
    for await (const { value } of jsonLines<CorpusLine>(join(folder.jsonl, file))) {
      rows.push({ tokens: at(await documentRows(value.content_split, maxTokens, tokenizer), 0) });
    }
    const lengths = rows.map(({ tokens }) => tokens.length);
    const report = meter(job, `Measuring held-out loss of ${phase.name}`, "tokens", 2 * sum(lengths));
    const score = (fastWeights: boolean, start: number): Promise<Float32Array[]> =>
      fitInMemory(engine, job, () =>
        engine.score(rows, { signal: job.signal, fastWeights, onProgress: (tokens) => report(start + tokens) }),
      );
    const width = chunk * Math.ceil(Math.max(...lengths) / chunk / MOST_STRETCHES);
    const result = { positions: lossByPosition(await score(true, 0), await score(false, sum(lengths)), width) };
    report(2 * sum(lengths));
    await store(result);
    return result;
  }

  const result = stored ?? (await session.supervise(`measuring ${phase.name}`, () => measure(ttt.chunk)));
  await writeIfChanged(
    folder.lossByPosition(phase.name),
    jsonText({ period: phase.period, chunk: ttt.chunk, ...result }),
  );
}
