// Gathers what a training learns from.
import { join } from "node:path";
import type { Context } from "../chain/context.js";
import type { Assignment } from "../chain/train-phase.js";
import { fileName, scoringOf } from "../core/manifest.js";
import { trainsWeights } from "../core/plan.js";
import { type ChatLine, type CorpusLine, rowsOf } from "../core/rows.js";
import type { Loaded } from "../core/session.js";
import { askingOf } from "../evaluate/answer.js";
import { throwIfStopped } from "../support/job.js";
import { at } from "../support/lists.js";
import { shuffled } from "../support/random.js";
import { jsonLines } from "../support/text-files.js";
import { judgeOf } from "../tasks/scorer.js";
import type { Lesson } from "./learner.js";
import type { Example } from "./method.js";
import { methodOf } from "./registry.js";
import { batchesOf } from "./schedule.js";

type Line = (ChatLine | CorpusLine) & { period: string };

export async function lessonOf(
  { label, training, parent }: Assignment,
  loaded: Loaded,
  { folder, plan, recipe, job }: Context,
): Promise<Lesson> {
  const { identity, settings, period, replayed, budget } = training;
  const { schedule, setup, replay } = identity;
  const shape = { tokenizer: loaded.tokenizer, maxTokens: plan.data.maxTokens, memory: parent.memory };

  async function* read(own: string, file: string): AsyncGenerator<Line> {
    for await (const { value, line } of jsonLines<ChatLine | CorpusLine>(join(folder.jsonl, file))) {
      yield { ...value, id: value.id ?? `line ${line}`, period: own };
    }
  }
  async function examplesOf(lines: AsyncIterable<Line> | Line[], most = Infinity): Promise<Example[]> {
    const examples: Example[] = [];
    for await (const line of lines) {
      throwIfStopped(job);
      if (examples.length >= most) break;
      const rows = trainsWeights(setup) ? await rowsOf(line, shape) : [];
      if ("messages" in line) examples.push({ ...line, rows });
      else
        for (const row of rows)
          examples.push({ id: row.name, label: "", messages: [], period: line.period, rows: [row] });
    }
    return examples.slice(0, most);
  }

  const earlier: Line[] = [];
  for (const own of replayed) for await (const line of read(own, fileName(own, "train"))) earlier.push(line);
  const examples = [
    ...(await examplesOf(read(period, training.file))),
    ...(await examplesOf(shuffled(earlier, setup.seed, "replay"), replay?.rows ?? 0)),
  ];
  const periods = [period, ...replayed];
  const scorings = periods.map((own) => scoringOf(plan.data, own));
  const judges = await Promise.all(scorings.map(judgeOf));
  return {
    ...loaded,
    label,
    method: await methodOf(settings, training.module),
    settings,
    examples,
    batches: batchesOf(examples, schedule, setup.seed),
    schedule,
    seed: setup.seed,
    budget,
    maxNewTokens: Math.max(...scorings.map((scoring) => askingOf(recipe.evaluate, recipe.seed, scoring).maxNewTokens)),
    judge: (output, example) => at(judges, periods.indexOf(example.period))(output, example),
    reflector: "reflector" in settings ? settings.reflector : undefined,
  };
}
