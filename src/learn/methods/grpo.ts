// A policy gradient, with each answer measured against the others to the same row.

import { group } from "d3-array";
import { mean, sum } from "es-toolkit";
import { z } from "zod";
import { rowsOfTurns } from "../../core/episodes/history.js";
import { targetsOf } from "../../core/rows.js";
import { at } from "../../support/lists.js";
import { adapterSettings, onAdapters } from "../adapters.js";
import { sampleKey, turnsOf } from "../data/episodes.js";
import { targeting } from "../losses/likelihood.js";
import type { Method } from "../method.js";

/** From this mean reward, answers that agree are success, and below it, collapse. */
const SOLVED = 0.9;

export const grpoSettings = adapterSettings(1e-5, 8).extend({
  method: z
    .literal("grpo")
    .describe("Reinforcement learning into adapters, from the rewards of the model's own answers."),
  samples: z.int().min(2).default(8).describe("Answers per row."),
  temperature: z.number().positive().default(1).describe("Of those answers."),
});

export const grpo: Method<z.output<typeof grpoSettings>> = {
  ...onAdapters,
  needs: "rewards",
  episodes: "attempts",
  async step({ batch, settings, attempt }) {
    const attempts = await attempt(batch, { samples: settings.samples, temperature: settings.temperature });
    const informative = attempts.filter(({ samples }) =>
      samples.some(({ reward }) => reward !== at(samples, 0).reward),
    );
    const rows = informative.flatMap((rollout) => {
      const { example, samples } = rollout;
      const baseline = mean(samples.map(({ reward }) => reward));
      // Equal answers share a pass.
      return [...group(samples, (sample) => sampleKey(rollout, sample)).values()].flatMap((same) => {
        const sample = at(same, 0);
        const advantage = sum(same.map(({ reward }) => reward - baseline));
        const weight = ((example.weight ?? 1) * advantage) / (sample.tokens.length * samples.length * batch.length);
        return rowsOfTurns(turnsOf(rollout, sample)).map((row) => targeting(row.tokens, targetsOf(row), weight));
      });
    });
    return { rows, counts: { groups: batch.length, informative: informative.length } };
  },
  shortfall(_, steps) {
    const last = steps.findLast(({ counts }) => counts?.informative)?.step;
    if (!last)
      return "every row's answers earned the same reward. Teach the format first, with a lora phase or a clearer prompt";
    const since = steps.slice(last).map(({ reward = 0 }) => reward);
    const hasStalled = since.length > steps.length / 2 && mean(since) < SOLVED;
    return hasStalled
      ? `after step ${last}, every row's answers earned the same reward. Lower the learning rate`
      : undefined;
  },
};
