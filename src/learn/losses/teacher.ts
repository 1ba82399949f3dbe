// What the self-distilling methods share: a teacher that is the same model, shown more.

import { z } from "zod";
import { rowOf, type SampledTurn } from "../../core/episodes/history.js";
import { targetsOf } from "../../core/rows.js";
import type { PhaseSetup, Switches } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import { type AdapterSettings, onAdapters } from "../adapters.js";
import type { MethodContext } from "../method.js";

export const hint = z
  .string()
  .includes("{answer}", "must have {answer}")
  .default("A correct reply to this is:\n{answer}\n\nNow give your own reply.");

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

/** Asks for `likeliest`, which has equally many tokens for each position. */
export function asking({ tokens, positions }: Pass, likeliest: Int32Array) {
  const each = likeliest.length / positions.length;
  return {
    tokens,
    targets: { positions: likeliest.map((_, index) => at(positions, Math.floor(index / each))), tokens: likeliest },
  };
}
