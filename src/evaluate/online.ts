// An online phase answers each of its period's rows before it may learn from anything as late.
import { join } from "node:path";
import type { Context, State } from "../chain/context.js";
import type { Observer } from "../chain/take-steps.js";
import { fileName } from "../core/manifest.js";
import type { ChatLine } from "../core/rows.js";
import type { Prediction } from "../gain/prediction.js";
import type { Example } from "../learn/method.js";
import { readJsonLines } from "../support/text-files.js";
import type { Evaluator } from "./evaluator.js";
import { answering, type Questions } from "./stored-answers.js";
import { inPassing, type Trained } from "./within.js";

export function onlineSets({ period, training }: Trained): Questions[] {
  return training.identity.online ? [{ period, kind: "online" }] : [];
}

/**
 * How many questions must have been answered before `batch` is learned. A label is known from its day's close, so only
 * later filings may profit. The first is always among them, which makes it the inherited state's.
 */
function dueBefore(batch: Example[], questions: ChatLine[]): number {
  const first = questions[0]?.filing ?? questions[0]?.id;
  const isDue = ({ id, filing = id, filingDate }: ChatLine): boolean =>
    filing === first ||
    batch.some((own) => own.id === id || (filingDate && own.labelDate && filingDate <= own.labelDate));
  return 1 + questions.findLastIndex(isDue);
}

export function answerOnline(phase: Trained, context: Context): Observer {
  let questions: ChatLine[] | undefined;
  return async ({ steps: { length: step }, memory, done: ended }, lesson) => {
    for (const set of onlineSets(phase)) {
      questions ??= await readJsonLines<ChatLine>(join(context.folder.jsonl, fileName(set.period, set.kind)));
      const { done, extend } = await answering(
        inPassing(phase, "online"),
        context.recipe.evaluate.fastWeights,
        set,
        context,
      );
      const [last, next] = [lesson.batches[step - 1], ended ? undefined : lesson.batches[step]];
      // Answers that were lost can't be made up for by a state that has since seen their labels.
      if (last && done.answers.length < dueBefore(last, questions)) return;
      await extend(lesson, questions.slice(done.answers.length, next && dueBefore(next, questions)), memory);
    }
  };
}

/** Both arms' rows, in the order in which they were answered. */
export async function predictionsOnline(
  phase: Trained,
  baseline: State,
  evaluator: Evaluator,
  { job, folder }: Context,
): Promise<Prediction[]> {
  const sets = onlineSets(phase);
  const ours = await evaluator.predict("stateful", inPassing(phase, "online"), sets, "online");
  if (sets.length > 0 && ours.length === 0) {
    const message = `The online answers of ${phase.name} were lost, so gain@t lacks them. To get them back, delete ${folder.training(phase.name).root} and run again.`;
    job.emit({ type: "warning", message });
  }
  return ours.length > 0 ? [...ours, ...(await evaluator.predict("stateless", baseline, sets))] : [];
}
