// The `bag-of-words` control: what the chain's training rows teach a model that only counts words.

import { once, sum, uniq } from "es-toolkit";
import { afterSystem } from "../../core/memory.js";
import { isTrained, type PlannedPhase } from "../../core/plan.js";
import { promptOf } from "../../core/rows.js";
import type { Answer, Case, CaseSet } from "../../core/task.js";
import { storedResult } from "../../store/run/results.js";
import { throwIfStopped } from "../../support/job.js";
import { at } from "../../support/lists.js";
import type { EvaluationContext } from "../context.js";
import type { Predictor } from "../stored-answers.js";
import { fitRidge } from "./ridge.js";
import { type SparseVector, TfIdf } from "./tf-idf.js";

/** Estimates can fall outside 0 to 1, and a probability may not. */
const LEAST_ESTIMATE = 1e-3;

/** The question just as the language model gets it, less the system message. */
function textOf(own: Case): string {
  return "messages" in own
    ? afterSystem(promptOf(own))
        .map(({ content }) => content)
        .join("\n")
    : own.content_split;
}

async function trainedOn(
  sets: CaseSet[],
  { task, job }: EvaluationContext,
): Promise<(text: string, labels: string[]) => number[]> {
  const [words, counts, labels] = [new TfIdf(), [] as SparseVector[], [] as string[]];
  for (const set of sets) {
    for await (const own of task.cases(set)) {
      throwIfStopped(job);
      if (!("label" in own)) continue;
      counts.push(words.add(textOf(own)));
      labels.push(own.label);
    }
  }
  const estimate = fitRidge(
    counts.map((own) => words.weigh(own)),
    labels,
    words.width,
  );
  return (text, classes) => {
    const row = words.weigh(words.counts(text));
    return classes.map((label) => estimate(row, label));
  };
}

/** It learns from the periods of the phases up to this one, and answers only where answers are classes. */
export function bagOfWords(phase: PlannedPhase, context: EvaluationContext): Predictor {
  const { plan, task } = context;
  const soFar = plan.phases.slice(0, plan.phases.indexOf(phase) + 1).filter(isTrained);
  const sets = uniq(soFar.map(({ period }) => period))
    .map((period): CaseSet => ({ period, kind: "train" }))
    .filter((set) => task.scoring(set).labels && task.summary(set)?.rows);
  const model = once(() => trainedOn(sets, context));
  const contentOf = (set: CaseSet): string | undefined => task.summary(set)?.content;

  return async (set) => {
    const { labels } = task.scoring(set);
    if (!labels || sets.length === 0) return undefined;
    const decidedBy = { bagOfWords: sets.map(contentOf), prompts: contentOf(set), labels };
    const { key, stored, store } = await storedResult<{ answers: Answer[] }>(decidedBy, context);
    const answers = stored?.answers ?? [];
    if (!stored) {
      for await (const own of task.cases(set)) {
        const estimates = (await model())(textOf(own), labels);
        const positive = estimates.map((estimate) => Math.max(LEAST_ESTIMATE, estimate));
        const outputs = [at(labels, estimates.indexOf(Math.max(...estimates)))];
        answers.push({
          id: own.id,
          outputs,
          shares: positive.map((share) => share / sum(positive)),
          pLabel: 1,
          written: 0,
        });
      }
      await store({ answers });
    }
    return { key, answers, tokens: 0, deviceSeconds: 0 };
  };
}
