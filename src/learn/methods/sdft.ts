// Self-distillation: the student's own answer, retold by the same model with the right one in its prompt.
import { range, sum, sumBy } from "es-toolkit";

import { z } from "zod";
import type { TrainingRow } from "../../engines/contract.js";
import { at } from "../../support/lists.js";
import { adapterSettings, onAdapters } from "../adapters.js";
import type { Method } from "../method.js";

/** In nats a token. Below it, student and teacher differ by little more than rounding. Over the top tokens alone,
 * the divergence can dip below zero, as the student moves the rest of its probability onto them. */
const LEAST_DIVERGENCE = 1e-3;

export const sdftSettings = adapterSettings(1e-5, 32).extend({
  method: z.literal("sdft").describe("Self-distillation into adapters, from the same model shown the right answer."),
  hint: z
    .string()
    .includes("{answer}", "must have {answer}")
    .default("A correct reply to this is:\n{answer}\n\nNow give your own reply.")
    .describe("Follows the teacher's last message. Plain text has none."),
  topK: z
    .int()
    .min(1)
    .max(1000)
    .default(20)
    .describe("How many of the teacher's likeliest tokens are targets at each position."),
  temperature: z.number().min(0).default(1).describe("Of the student's answers."),
});

/** The answer after the prompt, and the positions from which its tokens are predicted. */
function continued(prompt: Int32Array, answer: number[]): { tokens: Int32Array; positions: Int32Array } {
  return {
    tokens: Int32Array.from([...prompt, ...answer.slice(0, -1)]),
    positions: Int32Array.from(range(answer.length), (index) => prompt.length - 1 + index),
  };
}

export const sdft: Method<z.output<typeof sdftSettings>> = {
  ...onAdapters,
  needs: "answers",
  async step({ batch, settings: { hint, topK, temperature }, memory, tokenizer, engine, attempt }) {
    const attempts = await attempt(batch, { temperature });
    const answers = attempts.map(({ samples }) => at(samples, 0).tokens);
    const shown = await Promise.all(attempts.map(({ episode }) => episode.hintedPrompt({ tokenizer, memory }, hint)));
    // With this phase's adapters off, the teacher is the weights that the phase began with.
    const taught = await engine.scoreTop(
      shown.map((prompt, row) => continued(prompt, at(answers, row))),
      topK,
      { adapters: false },
    );
    const total = sumBy(answers, ({ length }) => length);
    const weights = batch.map(({ weight = 1 }) => weight / total);
    const rows = taught.map(({ tokens: likeliest, logprobs }, row): TrainingRow => {
      const { tokens, positions } = continued(at(attempts, row).prompt, at(answers, row));
      const targets = {
        positions: likeliest.map((_, index) => at(positions, Math.floor(index / topK))),
        tokens: likeliest,
        weights: logprobs.map((logprob) => at(weights, row) * Math.exp(logprob)),
      };
      return { tokens, targets };
    });
    const entropy = -sum(
      taught.map(
        ({ logprobs }, row) => at(weights, row) * sumBy([...logprobs], (logprob) => Math.exp(logprob) * logprob),
      ),
    );
    return { rows, lossOffset: entropy };
  },
  shortfall: (_, steps) =>
    steps.every(({ loss }) => (loss ?? 0) < LEAST_DIVERGENCE)
      ? "shown the right answer, the teacher said what the student did. Try another hint"
      : undefined,
};
