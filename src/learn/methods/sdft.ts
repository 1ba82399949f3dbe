// Self-distillation: the student's own answer, retold by the same model with the right one in its prompt.

import { z } from "zod";
import { at } from "../../support/lists.js";
import { adapterSettings } from "../adapters.js";
import { questionOf } from "../data/episodes.js";
import {
  asTeacher,
  distilled,
  hint,
  TEACHER_RATE,
  teacherRate,
  topTokens,
  withTeacher,
} from "../losses/distillation.js";
import type { Method } from "../method.js";

/** In nats a token. Below it, student and teacher differ by little more than rounding. Over the top tokens alone,
 * the divergence can dip below zero, as the student moves the rest of its probability onto them. */
const LEAST_DIVERGENCE = 1e-3;

export const sdftSettings = adapterSettings(1e-5, 32).extend({
  method: z.literal("sdft").describe("Self-distillation into adapters, from the same model shown the right answer."),
  hint: hint.describe("Follows the teacher's last message. Plain text has none."),
  topK: topTokens.default(20).describe("How many of the teacher's likeliest tokens are targets at each position."),
  temperature: z.number().min(0).default(1).describe("Of the student's answers."),
  teacherRate: teacherRate.optional().describe(`${TEACHER_RATE}, which is the default.`),
});

export const sdft: Method<z.output<typeof sdftSettings>> = {
  ...withTeacher,
  needs: "answers",
  async step({ batch, settings, memory, tokenizer, engine, attempt }) {
    const { hint, topK, temperature } = settings;
    const attempts = await attempt(batch, { temperature });
    const answers = attempts.map(({ samples }) => at(samples, 0).tokens);
    const teacher = await Promise.all(
      attempts.map((rollout) => questionOf(rollout).hintedPrompt({ tokenizer, memory }, hint)),
    );
    const student = attempts.map(({ prompt }) => prompt);
    const shares = batch.map(({ weight = 1 }) => weight);
    return distilled({ engine }, { teacher, student, answers, shares }, topK, asTeacher(settings));
  },
  shortfall: (_, steps) =>
    steps.every(({ loss }) => (loss ?? 0) < LEAST_DIVERGENCE)
      ? "shown the right answer, the teacher said what the student did. Try another hint"
      : undefined,
};
