// Self-distillation: the teacher is the same model, shown more, and the student learns its likeliest tokens.

import { sumBy } from "es-toolkit";
import { z } from "zod";
import { rowOf, type SampledTurn } from "../../core/episodes/history.js";
import { targetsOf } from "../../core/rows.js";
import type { PhaseSetup, Switches, TrainingRow } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import { type AdapterSettings, onAdapters } from "../adapters.js";
import type { MethodContext, Outcome, StepContext } from "../method.js";

export const hint = z
  .string()
  .includes("{answer}", "must have {answer}")
  .default("A correct reply to this is:\n{answer}\n\nNow give your own reply.");

export const topTokens = z.int().min(1).max(1000);
export const teacherRate = z.number().min(0).max(1);

export const TEACHER_RATE =
  "Share of the way that the teacher's adapters move towards the student's after each step. At 0 it keeps the phase's starting weights";

interface Settings extends AdapterSettings {
  teacherRate?: number | undefined;
}

export const withTeacher = {
  ...onAdapters,
  setup: (settings: Settings, context: MethodContext): Omit<PhaseSetup, "seed"> => ({
    ...onAdapters.setup(settings, context),
    ...(settings.teacherRate ? { teacherRate: settings.teacherRate } : {}),
  }),
};

/** With this phase's adapters off, the teacher is the weights that the phase began with. */
export function asTeacher({ teacherRate }: Settings): Switches {
  return { adapters: teacherRate ? "teacher" : false };
}

/** A row, and the positions from which its replies' tokens are predicted. */
export type Pass = Record<"tokens" | "positions", Int32Array>;

/** Each of `turns` must go on from the one before. */
export function passOf(turns: SampledTurn[]): Pass {
  const row = rowOf(turns);
  return { tokens: row.tokens.subarray(0, -1), positions: Int32Array.from(targetsOf(row), (index) => index - 1) };
}

/** The row with `likeliest` as its targets, which has equally many tokens for each position. */
export function withTargets({ tokens, positions }: Pass, likeliest: Int32Array) {
  const each = likeliest.length / positions.length;
  return {
    tokens,
    targets: { positions: likeliest.map((_, index) => at(positions, Math.floor(index / each))), tokens: likeliest },
  };
}

interface Lessons {
  /** Each answer's prompt, as the teacher is asked and as the student is. */
  teacher: Int32Array[];
  student: Int32Array[];
  answers: number[][];
  /** How much each answer counts. By default 1. */
  shares?: number[];
}

/** −Σ q log p over the teacher's `topK`, not renormalised. `switches` make the model the teacher. */
export async function distilled(
  { engine }: Pick<StepContext, "engine">,
  { teacher, student, answers, shares }: Lessons,
  topK: number,
  switches: Switches,
): Promise<Outcome> {
  const taught = await engine.scoreTop(
    teacher.map((prompt, row) => passOf([{ prompt, tokens: at(answers, row) }])),
    topK,
    switches,
  );
  const total = sumBy(answers, ({ length }) => length);
  let lossOffset = 0;
  const rows = taught.map(({ tokens: likeliest, logprobs }, row): TrainingRow => {
    const weight = (shares?.[row] ?? 1) / total;
    // The teacher's entropy. Subtracting it makes the logged loss a divergence.
    lossOffset -= weight * sumBy([...logprobs], (logprob) => Math.exp(logprob) * logprob);
    const pass = passOf([{ prompt: at(student, row), tokens: at(answers, row) }]);
    const { tokens, targets } = withTargets(pass, likeliest);
    return { tokens, targets: { ...targets, weights: logprobs.map((logprob) => weight * Math.exp(logprob)) } };
  });
  return { rows, lossOffset };
}
