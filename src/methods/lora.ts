import { z } from "zod";
import { range, unique } from "../support/lists.js";
import { checkLayers, layerList, type Method } from "./method.js";
import { trainingSettings } from "./schedule.js";

const PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"] as const;

export const loraSettings = trainingSettings({ learningRate: 5e-5, batchSize: 4, weightDecay: 0 }).extend({
  method: z.literal("lora").describe("Low-rank adapters, trained on the period's answers and merged at the end."),
  rank: z.int().positive().default(32).describe("Of each adapter."),
  alpha: z.number().positive().optional().describe("Adapters are scaled by alpha / rank. By default twice the rank."),
  layers: layerList.optional().describe("Layers that get adapters, counted from 0. By default all."),
  modules: z
    .array(z.enum(PROJECTIONS))
    .min(1)
    .default([...PROJECTIONS])
    .describe("Projections that get adapters."),
});

export const lora: Method<z.output<typeof loraSettings>> = {
  source: () => "train",
  rates: ({ learningRate }) => ({ default: learningRate }),
  setup({ rank, alpha = 2 * rank, modules, ...settings }, context) {
    const layers = settings.layers ?? range(context.model.layers);
    checkLayers(layers, context);
    if (layers.length === 0) context.problem("layers", "is [], so nothing would train. List layers, or leave it out.");
    return { lora: { rank, alpha, layers, modules: unique(modules).sort() }, ttt: context.inherited, tensors: [] };
  },
};
