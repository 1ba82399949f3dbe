// A few real answers and the stateless scores, by which a person can check the scorer before anything is trained.

import { meanBy, uniqBy } from "es-toolkit";
import { questionIn } from "../core/chat/messages.js";
import { wholeOf } from "../core/rows.js";
import type { Case, CaseSet, PreparedTask } from "../core/task.js";
import type { Prediction } from "../gain/prediction.js";
import { readStatelessScores, type SampleAnswer, writeStatelessScores } from "../store/run/stateless.js";
import type { EvaluationContext } from "./context.js";
import { FULL_MATRIX_PERIODS } from "./schedule.js";

const WRITE_INTERVAL_MS = 1000;
const SAMPLES = 4;
const MAX_CHARACTERS = 320;

/** Keeps both ends, since a long prompt has its subject at the start and its question at the end. */
function excerpt(text: string): string {
  const half = MAX_CHARACTERS / 2;
  return text.length > MAX_CHARACTERS ? `${text.slice(0, half)} […] ${text.slice(-half)}`.toWellFormed() : text;
}

function questionOf(row: Case): string {
  return "messages" in row ? questionIn(row.messages) : row.content_split;
}

/** The question or text of each case with one of these ids, cut short. It reads no further than the last of them. */
export async function excerptsOf(ids: Set<string>, sets: CaseSet[], task: PreparedTask): Promise<Map<string, string>> {
  const excerpts = new Map<string, string>();
  for (const set of sets) {
    for await (const row of task.cases(set)) {
      if (ids.has(wholeOf(row))) excerpts.set(wholeOf(row), excerpt(questionOf(row)));
      if (excerpts.size === ids.size) return excerpts;
    }
  }
  return excerpts;
}

/** Of one arm's predictions on one held-out set: the best, the worst and one of each label, so that both kinds of mistake show. */
export async function samplesOf(predictions: Prediction[], task: PreparedTask): Promise<SampleAnswer[]> {
  const ranked = predictions.toSorted((a, b) => b.reward - a.reward);
  const ofEachLabel = uniqBy(predictions, ({ label }) => label);
  const candidates = [...ranked.slice(0, 1), ...ranked.slice(-1), ...ofEachLabel, ...predictions];
  const chosen = uniqBy(candidates, ({ id }) => id).slice(0, SAMPLES);
  const [first] = chosen;
  if (!first) return [];
  const ids = new Set(chosen.map(({ id }) => id));
  const questions = await excerptsOf(ids, [{ period: first.evalSet, kind: "eval" }], task);
  return chosen.map(({ id, label, output, reward, loss }) => ({
    id,
    question: questions.get(id) || id,
    label: excerpt(label),
    output: excerpt(output),
    reward,
    loss,
  }));
}

async function scoreOf(evalSet: string, predictions: Prediction[], { plan, task }: EvaluationContext) {
  return {
    evalSet,
    rows: predictions.length,
    reward: meanBy(predictions, ({ reward }) => reward),
    loss: predictions[0]?.loss === undefined ? null : meanBy(predictions, ({ loss = 0 }) => loss),
    unparsed: meanBy(predictions, ({ parsed }) => 1 - parsed),
    // A probe has no place in the timeline, and so always has samples.
    samples: plan.timeline.indexOf(evalSet) < FULL_MATRIX_PERIODS ? await samplesOf(predictions, task) : [],
  };
}

/** The function returned adds a held-out set's score to stateless.json. Call it for the sets in order. */
export async function statelessRecorder(context: EvaluationContext) {
  const { folder, plan } = context;
  const scores = new Map((await readStatelessScores(folder)).map((score) => [score.evalSet, score]));
  let nextWriteAt = 0;
  return async (evalSet: string, predictions: Prediction[], deviceSeconds: number): Promise<void> => {
    if (predictions.length > 0)
      scores.set(evalSet, { ...(await scoreOf(evalSet, predictions, context)), deviceSeconds });
    // A long chain's stored sets pass in an instant, and would each cost a write.
    if (performance.now() < nextWriteAt && evalSet !== plan.evalSets.at(-1)) return;
    await writeStatelessScores(
      folder,
      plan.evalSets.flatMap((name) => scores.get(name) ?? []),
    );
    nextWriteAt = performance.now() + WRITE_INTERVAL_MS;
  };
}
