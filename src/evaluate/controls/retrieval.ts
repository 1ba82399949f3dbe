// The rivals of learning documents: looking them up, with the model and without it.

import { uniq } from "es-toolkit";
import { questionIn } from "../../core/chat/messages.js";
import { isTrained, type PlannedPhase } from "../../core/plan.js";
import { retrievalSettings } from "../../core/retrieval/prompt.js";
import { promptOf } from "../../core/rows.js";
import type { Answer } from "../../core/task.js";
import { storedResult } from "../../store/run/results.js";
import { throwIfStopped } from "../../support/job.js";
import { retrieverOf, statementHashes } from "../retrieval.js";
import type { ControlContext, ControlDescriptor, Predictor } from "./control.js";

/** What the chain has read. A checkpoint that was trained elsewhere is taken to have read all up to its period. */
function periodsSoFar(phase: PlannedPhase, { plan: { phases, timeline } }: ControlContext): string[] {
  if (!isTrained(phase)) return timeline.slice(0, timeline.indexOf(phase.period) + 1);
  return uniq(phases.slice(0, phases.indexOf(phase) + 1).map(({ period }) => period));
}

export const retrieval: ControlDescriptor<"retrieval"> = {
  name: "retrieval",
  meaning: "the stateless model with BM25's best statements from the documents so far in its prompt",
  runsByDefault: true,
  answersVerdictRows: true,
  needs: ["documents"],
  predicts: {
    state: "stateless",
    memory(phase, context) {
      const settings = retrievalSettings.parse(context.recipe.evaluate.retrieval ?? {});
      return { retrieval: { periods: periodsSoFar(phase, context), ...settings } };
    },
  },
};

function predictor(phase: PlannedPhase, context: ControlContext): Predictor {
  const { plan, task, job } = context;
  const periods = periodsSoFar(phase, context);
  return async (set) => {
    const decidedBy = { bestSentence: statementHashes(periods, plan), prompts: task.summary(set)?.content };
    const { key, stored, store } = await storedResult<{ answers: Answer[] }>(decidedBy, context);
    const answers = stored?.answers ?? [];
    if (!stored) {
      const retriever = await retrieverOf(periods, context);
      for await (const row of task.cases(set)) {
        throwIfStopped(job);
        const [best] = "messages" in row ? retriever.search(questionIn(promptOf(row)), 1) : [];
        answers.push({ id: row.id, outputs: [best?.content_split ?? ""], written: 0 });
      }
      await store({ answers });
    }
    return { key, answers, tokens: 0, deviceSeconds: 0 };
  };
}

export const bestSentence: ControlDescriptor<"best-sentence"> = {
  name: "best-sentence",
  meaning: "BM25's best sentence from the documents so far, as the reply",
  runsByDefault: true,
  answersVerdictRows: true,
  needs: ["documents"],
  predicts: { predictor },
};
