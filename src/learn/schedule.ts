// A training's length, rates and batches. All follow from the step's number, so resuming needs no state.

import { ascending } from "d3-array";
import { range } from "es-toolkit";
import { z } from "zod";
import type { Schedule } from "../core/plan.js";
import type { Trainer } from "../engines/contract.js";
import { shuffled } from "../support/random.js";
import { paths } from "../tasks/sources.js";

export const MOST_ANCHORS = 1024;
export const SOFT_TARGETS =
  "Trains on the reference's likeliest tokens, which saves scoring each anchor but logs no divergence.";

export function klSettings(defaults: Record<"weight" | "batchSize" | "maxNewTokens", number>) {
  return z.strictObject({
    weight: z.number().positive().default(defaults.weight).describe("Of the penalty, beside the method's own loss."),
    towards: z.enum(["base", "incoming"]).default("base").describe("The model to stay close to."),
    anchors: z
      .union([z.int().positive(), paths], { error: "must be a number of prompts, or files of them" })
      .optional()
      .describe("Files of prompts, or how many the base model writes itself. By default, general ones that ship."),
    batchSize: z.int().positive().default(defaults.batchSize).describe("Anchors per step."),
    systemMessages: z.boolean().optional().describe("Whether the anchors keep their system messages. By default true."),
    softTargets: z.boolean().optional().describe(`${SOFT_TARGETS} By default false.`),
    every: z.int().positive().optional().describe("Steps between penalties. By default 1."),
    most: z.int().positive().max(MOST_ANCHORS).optional().describe("Most anchors that are used. By default 1,024."),
    maxNewTokens: z
      .int()
      .positive()
      .default(defaults.maxNewTokens)
      .describe("Of the reply to each, on which the penalty is taken."),
  });
}

const kl = klSettings({ weight: 1, batchSize: 4, maxNewTokens: 16 });

export type KlSettings = z.output<typeof kl>;

export function saveEvery(steps: number) {
  return z.int().positive().default(steps).describe("Steps between saved states. One is also saved every 10 minutes.");
}

export const online = z
  .boolean()
  .default(false)
  .describe("Answers each row in order before learning from it, in blocks of batchSize, which gives gain@t.");

export const corpus = z
  .enum(["cumulative", "period"])
  .default("cumulative")
  .describe("The training filings of the chain's periods so far, or of this period alone.");

export function memoryTokens(byDefault: string) {
  return z.int().positive().optional().describe(`Most tokens that it adds to a prompt. By default ${byDefault}.`);
}

export function trainingSettings(defaults: Record<"learningRate" | "batchSize" | "weightDecay", number>) {
  return z.strictObject({
    learningRate: z.number().positive().default(defaults.learningRate).describe("AdamW's peak rate."),
    epochs: z.int().positive().optional().describe("Passes over the rows. One, unless `steps` is given."),
    steps: z.int().positive().optional().describe("Optimiser steps, in place of `epochs`."),
    batchSize: z.int().positive().default(defaults.batchSize).describe("Rows per step."),
    warmup: z.number().min(0).max(1).default(0.02).describe("Share of the steps over which the rate rises."),
    schedule: z.enum(["cosine", "linear", "constant"]).default("cosine").describe("How the rate falls after that."),
    weightDecay: z.number().min(0).default(defaults.weightDecay).describe("On matrices, not norms or biases."),
    clip: z.number().positive().nullable().default(1).describe("Largest gradient norm; null for no limit."),
    saveEvery: saveEvery(50),
    kl: kl.optional().describe("Penalises change in the model's replies to anchor prompts. `{}` takes the defaults."),
    blend: z
      .number()
      .gt(0)
      .max(1)
      .optional()
      .describe("Share of the change in weights that is handed on. By default all of it."),
  });
}

type TrainingSettings = Omit<z.output<ReturnType<typeof trainingSettings>>, "kl">;

/** For a method that changes no weight. */
export function stepsOnly(steps: number, batchSize: number): Schedule {
  return { steps, batchSize, rates: { default: 0 }, warmup: 0, schedule: "constant", weightDecay: 0, clip: null };
}

export function scheduleOf(settings: TrainingSettings, rates: Schedule["rates"], rows: number): Schedule {
  const { batchSize, warmup, schedule, weightDecay, clip } = settings;
  const steps = settings.steps ?? (settings.epochs ?? 1) * Math.ceil(rows / batchSize);
  return { steps, rates, batchSize, warmup, schedule, weightDecay, clip };
}

export type Applied = Record<"learningRate" | "gradNorm", number>;

/** The share of the peak rate at `step`, counted from 1. No step has a rate of zero. */
function rateShare({ steps, warmup, schedule }: Schedule, step: number): number {
  // 0.07 × 100 is a hair above 7 in floating point.
  const rising = Math.ceil(warmup * steps - 1e-9);
  if (step <= rising) return step / rising;
  const elapsed = (step - rising - 1) / (steps - rising);
  return { constant: 1, linear: 1 - elapsed, cosine: (1 + Math.cos(Math.PI * elapsed)) / 2 }[schedule];
}

export async function adamStep(engine: Trainer, step: number, schedule: Schedule): Promise<Applied> {
  const share = rateShare(schedule, step);
  const { default: peak, ttt = peak } = schedule.rates;
  const gradNorm = await engine.optimStep({
    ...schedule,
    rates: { default: peak * share, ttt: ttt * share },
    tttStepLimit: schedule.tttStepLimit && schedule.tttStepLimit * share,
  });
  return { learningRate: peak * share, gradNorm };
}

/** Every step's rows. Each epoch has a new order, and ends with a short batch rather than drop rows. */
export function batchesOf<Row extends { labelDate?: string | undefined }>(
  rows: Row[],
  { steps, batchSize, order }: Schedule,
  seed: number,
): Row[][] {
  const perEpoch = Math.ceil(rows.length / batchSize);
  if (order) {
    // There is no going back, so each block gets all its passes at once.
    const inOrder = order === "known" ? rows.toSorted((a, b) => ascending(a.labelDate ?? "", b.labelDate ?? "")) : rows;
    const blockAt = (step: number): number => Math.floor((step * perEpoch) / steps);
    return range(steps).map((step) => inOrder.slice(blockAt(step) * batchSize, (blockAt(step) + 1) * batchSize));
  }
  return range(Math.ceil(steps / perEpoch))
    .flatMap((epoch) => {
      const mixed = shuffled(rows, seed, "order", epoch);
      return range(perEpoch).map((batch) => mixed.slice(batch * batchSize, (batch + 1) * batchSize));
    })
    .slice(0, steps);
}
