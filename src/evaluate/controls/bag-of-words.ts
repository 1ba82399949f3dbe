// The `bag-of-words` control: what the chain's training rows teach a model that only counts words.

import { once, sum, uniq } from "es-toolkit";
import { afterSystem } from "../../core/memory.js";
import { isTrained, type PlannedPhase } from "../../core/plan.js";
import { promptOf } from "../../core/rows.js";
import type { Answer, Case, CaseSet } from "../../core/task.js";
import { gainText } from "../../gain/stats/format.js";
import { sideOf } from "../../gain/stats/interval.js";
import { storedResult } from "../../store/run/results.js";
import { throwIfStopped } from "../../support/job.js";
import { at } from "../../support/lists.js";
import type { ControlContext, ControlDescriptor, Predictor } from "./control.js";
import { fitRidge } from "./ridge.js";
import { type SparseVector, TfIdf } from "./tf-idf.js";

/** Ridge estimates can fall outside 0 to 1, and a probability may not. They aren't calibrated. */
const MIN_ESTIMATE = 1e-3;

type Classifier = (row: Case, classes: string[]) => Answer;

/** The question just as the language model gets it, less the system message. */
function textOf(row: Case): string {
  if (!("messages" in row)) return row.content_split;
  return afterSystem(promptOf(row))
    .map(({ content }) => content)
    .join("\n");
}

async function fitClassifier(sets: CaseSet[], { task, job }: ControlContext): Promise<Classifier> {
  const vectorizer = new TfIdf();
  const counts: SparseVector[] = [];
  const labels: string[] = [];
  for (const set of sets) {
    for await (const row of task.cases(set)) {
      throwIfStopped(job);
      if (!("label" in row)) continue;
      counts.push(vectorizer.add(textOf(row)));
      labels.push(row.label);
    }
  }
  const vectors = counts.map((rowCounts) => vectorizer.weigh(rowCounts));
  const estimate = fitRidge(vectors, labels, vectorizer.width);
  return (row, classes) => {
    const vector = vectorizer.weigh(vectorizer.counts(textOf(row)));
    const estimates = classes.map((label) => estimate(vector, label));
    const positive = estimates.map((value) => Math.max(MIN_ESTIMATE, value));
    const outputs = [at(classes, estimates.indexOf(Math.max(...estimates)))];
    return { id: row.id, outputs, shares: positive.map((value) => value / sum(positive)), pLabel: 1, written: 0 };
  };
}

/** Learns from the periods of the phases up to this one. */
function predictor(phase: PlannedPhase, context: ControlContext): Predictor {
  const { plan, task } = context;
  const phasesSoFar = plan.phases.slice(0, plan.phases.indexOf(phase) + 1).filter(isTrained);
  const trainingSets = uniq(phasesSoFar.map(({ period }) => period))
    .map((period): CaseSet => ({ period, kind: "train" }))
    .filter((set) => task.scoring(set).labels && task.summary(set)?.rows);
  const classifier = once(() => fitClassifier(trainingSets, context));
  const contentOf = (set: CaseSet): string | undefined => task.summary(set)?.content;

  return async (set) => {
    const { labels } = task.scoring(set);
    if (!labels || trainingSets.length === 0) return undefined;
    const decidedBy = { bagOfWords: trainingSets.map(contentOf), prompts: contentOf(set), labels };
    const { key, stored, store } = await storedResult<{ answers: Answer[] }>(decidedBy, context);
    const answers = stored?.answers ?? [];
    if (!stored) {
      for await (const row of task.cases(set)) answers.push((await classifier())(row, labels));
      await store({ answers });
    }
    return { key, answers, tokens: 0, deviceSeconds: 0 };
  };
}

export const bagOfWords: ControlDescriptor<"bag-of-words"> = {
  name: "bag-of-words",
  meaning: "a linear model of word counts that is trained on the same rows",
  verdictNote(skill, gainFromText) {
    const readings = ["The bag of words is ahead", "The difference may be noise", "The chain is ahead"];
    // A lead that isn't from the text is a collapsed state's.
    const side = Math.min(sideOf(skill.interval), Number(gainFromText > 0));
    const scores = `${skill.controlReward.toFixed(2)}, and the chain ${skill.reward.toFixed(2)}`;
    return `A bag of words trained on the same rows scores ${scores}. ${readings[1 + side]}: ${gainText(skill)}.`;
  },
  runsByDefault: false,
  answersVerdictRows: true,
  needs: ["classes", "training"],
  predicts: { predictor },
};
