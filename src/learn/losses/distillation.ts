// Rows that teach a student the likeliest tokens of a teacher who was shown more.

import { sum, sumBy } from "es-toolkit";
import type { Switches, TrainingRow } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import type { Outcome, StepContext } from "../method.js";
import { asking, passOf } from "./teacher.js";

interface Lessons {
  /** Each answer's prompt, as either is asked. */
  teacher: Int32Array[];
  student: Int32Array[];
  answers: number[][];
  /** How much each counts. By default 1. */
  shares?: number[];
}

/** −Σ q log p over the teacher's `topK`, not renormalised. `asTeacher` are the switches that make the model the teacher. */
export async function distilled(
  { engine }: Pick<StepContext, "engine">,
  { teacher, student, answers, shares }: Lessons,
  topK: number,
  asTeacher: Switches,
): Promise<Outcome> {
  const taught = await engine.scoreTop(
    teacher.map((prompt, row) => passOf([{ prompt, tokens: at(answers, row) }])),
    topK,
    asTeacher,
  );
  const total = sumBy(answers, ({ length }) => length);
  const weights = answers.map((_, row) => (shares?.[row] ?? 1) / total);
  const rows = taught.map(({ tokens: likeliest, logprobs }, row): TrainingRow => {
    const { tokens, targets } = asking(passOf([{ prompt: at(student, row), tokens: at(answers, row) }]), likeliest);
    return {
      tokens,
      targets: { ...targets, weights: logprobs.map((logprob) => at(weights, row) * Math.exp(logprob)) },
    };
  });
  const entropy = -sum(
    taught.map(
      ({ logprobs }, row) => at(weights, row) * sumBy([...logprobs], (logprob) => Math.exp(logprob) * logprob),
    ),
  );
  return { rows, lossOffset: entropy };
}
