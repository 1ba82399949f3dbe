// Which rows and which learning rate a step has. Both are functions of the step's number, so resuming needs no state.
import { z } from "zod";
import { range } from "../support/lists.js";
import { shuffled } from "../support/random.js";

interface Defaults {
  learningRate: number;
  batchSize: number;
  weightDecay: number;
}

export function trainingSettings(defaults: Defaults) {
  return z.strictObject({
    learningRate: z.number().positive().default(defaults.learningRate).describe("AdamW's peak rate."),
    epochs: z.int().positive().optional().describe("Passes over the rows. One, unless `steps` is given."),
    steps: z.int().positive().optional().describe("Optimiser steps, in place of `epochs`."),
    batchSize: z.int().positive().default(defaults.batchSize).describe("Rows per step."),
    warmup: z.number().min(0).max(1).default(0.02).describe("Share of the steps over which the rate rises."),
    schedule: z.enum(["cosine", "linear", "constant"]).default("cosine").describe("How the rate falls after that."),
    weightDecay: z.number().min(0).default(defaults.weightDecay).describe("On matrices, not norms or biases."),
    clip: z.number().positive().nullable().default(1).describe("Largest gradient norm; null for no limit."),
    saveEvery: z
      .int()
      .positive()
      .default(50)
      .describe("Steps between saved states. One is also saved every 10 minutes."),
  });
}

export type TrainingSettings = z.output<ReturnType<typeof trainingSettings>>;

/** A phase's training with nothing left to default. */
export interface Schedule extends Pick<TrainingSettings, "batchSize" | "warmup" | "schedule" | "weightDecay" | "clip"> {
  steps: number;
  rates: { default: number; ttt?: number };
}

export function scheduleOf(settings: TrainingSettings, rates: Schedule["rates"], rows: number): Schedule {
  const { batchSize, warmup, schedule, weightDecay, clip } = settings;
  const steps = settings.steps ?? (settings.epochs ?? 1) * Math.ceil(rows / batchSize);
  return { steps, rates, batchSize, warmup, schedule, weightDecay, clip };
}

/** The share of the peak rate at `step`, counted from 1. No step has a rate of zero. */
export function rateShare({ steps, warmup, schedule }: Schedule, step: number): number {
  // 0.07 × 100 is a hair above 7 in floating point.
  const rising = Math.ceil(warmup * steps - 1e-9);
  if (step <= rising) return step / rising;
  const elapsed = (step - rising - 1) / (steps - rising);
  return { constant: 1, linear: 1 - elapsed, cosine: (1 + Math.cos(Math.PI * elapsed)) / 2 }[schedule];
}

/** Every step's rows. Each epoch has an order of its own, and ends with a short batch rather than drop rows. */
export function batchesOf<Row>(rows: Row[], { steps, batchSize }: Schedule, seed: number): Row[][] {
  const perEpoch = Math.ceil(rows.length / batchSize);
  return range(Math.ceil(steps / perEpoch))
    .flatMap((epoch) => {
      const order = shuffled(rows, seed, "order", epoch);
      return range(perEpoch).map((batch) => order.slice(batch * batchSize, (batch + 1) * batchSize));
    })
    .slice(0, steps);
}
