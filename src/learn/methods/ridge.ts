// Fast weights that are kept: a least-squares write into down projections, once in each pass over the rows.

import { range, uniq } from "es-toolkit";
import { z } from "zod";
import { downProjectionOf } from "../../engines/checkpoint/model-config.js";
import { missing } from "../../engines/primitives.js";
import { adapterSettings } from "../adapters.js";
import { countTargets, weighted } from "../losses/likelihood.js";
import { checkLayers, checkLayersHave, layerList, type Method } from "../method.js";
import { online, saveEvery, stepsOnly } from "../schedule.js";

const MOST_LAYERS = 6;

export const ridgeSettings = adapterSettings(1, 1)
  .pick({ balanceClasses: true, replay: true, replayBy: true, blend: true })
  .extend({
    method: z.literal("ridge").describe("Fast weights, written in closed form into down projections and kept."),
    layers: layerList
      .optional()
      .describe(
        "Layers that are written. By default six, spread over the upper half. The backward pass goes down to the lowest, so the last alone is cheapest, but learns less.",
      ),
    learningRate: z
      .number()
      .positive()
      .default(1)
      .describe("Multiplies each write, whose size is set by the rows' loss."),
    damping: z
      .number()
      .positive()
      .default(0.3)
      .describe("How firmly the old weights are held, counted in tokens. More makes a write smoother."),
    epochs: z
      .int()
      .positive()
      .default(1)
      .describe("Passes over the rows. Each ends in a write, smaller than the one before."),
    batchSize: z
      .int()
      .positive()
      .default(8)
      .describe("Rows per step. It changes the result only online, where each step writes."),
    online,
    saveEvery: saveEvery(50),
  });

type Settings = z.output<typeof ridgeSettings>;

function upperHalf(count: number): number[] {
  const stride = Math.max(1, Math.round(count / 2 / (MOST_LAYERS - 1)));
  return uniq(
    range(MOST_LAYERS).map((place) => Math.max(count - 1 - place * stride, Math.floor((count - 1) / 2))),
  ).reverse();
}

export const ridge = {
  needs: "text",
  imitates: true,
  served: { takes: ["answer"], because: "writes right answers into the weights", defaults: { online: true } },
  primitives: () => ["ridge"],
  rule: ({ damping }) => ({ damping }),
  schedule({ learningRate, epochs, batchSize, online }, rows) {
    const perEpoch = Math.ceil(rows / batchSize);
    return {
      ...stepsOnly(epochs * perEpoch, batchSize),
      rates: { default: learningRate },
      changesEvery: online ? 1 : perEpoch,
    };
  },
  setup(settings, context) {
    const layers = settings.layers ?? upperHalf(context.model.layers);
    checkLayers(layers, context);
    checkLayersHave("output", layers, context);
    if (layers.length === 0)
      context.problem("layers", "is [], so nothing would be written. List layers, or leave it out.");
    const tensors = layers.map((layer) => downProjectionOf(context.model, layer));
    return { lora: null, ttt: context.inherited, tensors, ridge: layers };
  },
  step({ batch }) {
    // Plain sums, which no way of cutting the rows into steps can change.
    const rows = batch.flatMap((example) => example.rows);
    return { rows: weighted(rows, 1), lossScale: 1 / countTargets(rows) };
  },
  async update(engine, { damping }, step, { changesEvery = 1, rates: { default: rate } }) {
    const write = step % changesEvery === 0 ? { rate, damping } : null;
    return { gradNorm: await (engine.ridgeStep?.(write) ?? missing("ridge")), learningRate: write?.rate ?? 0 };
  },
} satisfies Method<Settings>;
